package cli

import (
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A usageError is a mistake in the command line.
type usageError struct{ cause *proto.Error }

func (u usageError) Error() string { return u.cause.Error() }
func (u usageError) Unwrap() error { return u.cause }

func usageErrorf(cmd *cobra.Command, format string, args ...any) usageError {
	return usageError{proto.CodeInvalidRequest.Errorf(format, args...).WithHint("see `%s --help`", cmd.CommandPath())}
}

func (u usageError) withHint(format string, args ...any) usageError {
	return usageError{u.cause.WithHint(format, args...)}
}

// habits answers what people bring from other tools. A key is a verb, and the flag that
// it does not have, the argument that was left out, or "..." for one too many.
var habits = map[string]string{
	"bulkhead create ...":     "an image goes after --image, and a main command after --",
	"bulkhead create name":    "the name comes first: `bulkhead create NAME --image REF`",
	"bulkhead kill ID":        "`bulkhead ps NAME` shows the ids of commands; `bulkhead stop NAME` ends the sandbox",
	"bulkhead log tail NAME":  "it follows with no flag, and -f is a filter: `bulkhead log tail NAME`",
	"bulkhead log search ...": "a word to look for goes after -k",
	"bulkhead ls ...":         "`bulkhead status NAME` shows one sandbox, and `bulkhead file ls NAME` its files",
	"bulkhead ps NAME":        "`bulkhead ls` lists the sandboxes",
	"bulkhead rm f":           "--yes removes it without asking, in any state",
	"bulkhead rm force":       "--yes removes it without asking, in any state",
	"bulkhead run d":          "run removes its sandbox when it returns: use `bulkhead create`, then `bulkhead exec --detach`",
	"bulkhead run detach":     "run removes its sandbox when it returns: use `bulkhead create`, then `bulkhead exec --detach`",
	"bulkhead run rm":         "leave it out: run always removes its sandbox",
}

func (u usageError) withHabit(cmd *cobra.Command, word string) usageError {
	if hint, known := habits[cmd.CommandPath()+" "+word]; known {
		return u.withHint("%s", hint)
	}
	return u
}

// flagError keeps the sentence and the hint of a flag's own parser.
func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		return usageErrorf(cmd, "%w", err).withHabit(cmd, unknown.GetSpecifiedName())
	}
	invalid, ok := errors.AsType[*pflag.InvalidValueError](err)
	if !ok {
		return usageErrorf(cmd, "%w", err)
	}
	if cause, explained := errors.AsType[*proto.Error](err); explained {
		return usageError{cause.Code.Errorf("--%s: %w", invalid.GetFlag().Name, cause).WithHint("%s", cause.Hint)}
	}
	// The rest are pflag's own numbers and switches, whose errors name Go functions.
	return usageErrorf(cmd, "--%s: cannot use %q", invalid.GetFlag().Name, invalid.GetValue())
}

// takes checks a verb's arguments against their names. A name in brackets may be
// left out, and one that ends in "..." may be repeated.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			missing := strings.TrimSuffix(names[len(args)], "...")
			return usageErrorf(cmd, "%s is missing from `%s %s`", missing, cmd.CommandPath(), strings.Join(names, " ")).withHabit(cmd, missing)
		}
		if len(args) > len(names) && (len(names) == 0 || !strings.Contains(names[len(names)-1], "...")) {
			return usageErrorf(cmd, "%q is one argument too many for `%s`", args[len(names)], cmd.CommandPath()).withHabit(cmd, "...")
		}
		return nil
	}
}

// group makes cmd a verb that only holds others. Unlike cobra's default, it fails on a word that is none of them.
func group(cmd *cobra.Command, verbs ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(verbs...)
	cmd.SuggestionsMinimumDistance = 2
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		err := usageErrorf(cmd, "%q is not a %s command", args[0], cmd.CommandPath())
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 && (!cmd.HasParent() || len(args) > 1) {
			return err.withHint("did you mean `%s %s`?", cmd.CommandPath(), near[0])
		}
		if !cmd.HasParent() {
			return err
		}
		// The word is most likely a sandbox's name.
		var words []string
		for _, verb := range verbs {
			words = append(words, verb.Name())
		}
		return err.withHint("say what to do first: `%s %s NAME`", cmd.CommandPath(), strings.Join(words, "|"))
	}
	// Otherwise a flag that was meant for the verb hides that the verb is wrong.
	cmd.SetFlagErrorFunc(func(failed *cobra.Command, err error) error {
		if words := failed.Flags().Args(); failed == cmd && len(words) > 0 {
			return cmd.Args(cmd, words)
		}
		return flagError(failed, err)
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	return cmd
}

// asksForJSON finds -o json in a command line whose parsing stopped short of it.
func asksForJSON(args []string) bool {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	output := flags.StringP("output", "o", "", "")
	_ = flags.Parse(args) // the line is already known to be wrong
	return format(*output) == formatJSON
}
