// Package cmdline reads arguments and flags, and explains mistakes in them.
package cmdline

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// LocalError explains a failure on this side, such as a file that cannot be opened.
func LocalError(format string, args ...any) *proto.Error {
	return proto.CodeInvalidRequest.Errorf(format, args...)
}

// A UsageError is a mistake in the command line.
type UsageError struct{ Cause *proto.Error }

func (u UsageError) Error() string { return u.Cause.Error() }

func (u UsageError) Unwrap() error { return u.Cause }

func UsageErrorf(cmd *cobra.Command, format string, args ...any) UsageError {
	return UsageError{proto.CodeInvalidRequest.Errorf(format, args...).WithHint("see `%s --help`", cmd.CommandPath())}
}

func (u UsageError) WithHint(format string, args ...any) UsageError {
	return UsageError{u.Cause.WithHint(format, args...)}
}

// commonMistakes has hints for arguments and flags that work in other tools. A key is a verb, and the flag that
// it does not have, the argument that was left out, or "..." for one too many.
var commonMistakes = map[string]string{
	"bulkhead create ...":     "an image goes after --image, and a main command after --",
	"bulkhead create name":    "the name comes first: `bulkhead create NAME --image REF`",
	"bulkhead kill ID":        "`bulkhead ps NAME` shows the ids of commands; `bulkhead stop NAME` ends the sandbox",
	"bulkhead log tail NAME":  "it follows with no flag, and -f is a filter: `bulkhead log tail NAME`",
	"bulkhead log search ...": "a word to look for goes after -k",
	"bulkhead ls ...":         "`bulkhead status NAME` shows one sandbox, and `bulkhead file ls NAME` its files",
	"bulkhead ps NAME":        "`bulkhead ls` lists the sandboxes",
	"bulkhead report ...":     "--csv writes to stdout, --html takes a file, and `bulkhead diagnose NAME` explains one sandbox",
	"bulkhead rm f":           "--yes removes it without asking, in any state",
	"bulkhead rm force":       "--yes removes it without asking, in any state",
	"bulkhead run d":          "run removes its sandbox when it returns: use `bulkhead create`, then `bulkhead exec --detach`",
	"bulkhead run detach":     "run removes its sandbox when it returns: use `bulkhead create`, then `bulkhead exec --detach`",
	"bulkhead run rm":         "leave it out: run always removes its sandbox",
}

func (u UsageError) withCommonMistake(cmd *cobra.Command, word string) UsageError {
	if hint, known := commonMistakes[cmd.CommandPath()+" "+word]; known {
		return u.WithHint("%s", hint)
	}
	return u
}

// FlagError keeps the sentence and the hint of a flag's own parser.
func FlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		return UsageErrorf(cmd, "%w", err).withCommonMistake(cmd, unknown.GetSpecifiedName())
	}
	invalid, ok := errors.AsType[*pflag.InvalidValueError](err)
	if !ok {
		return UsageErrorf(cmd, "%w", err)
	}
	if cause, explained := errors.AsType[*proto.Error](err); explained {
		return UsageError{cause.Code.Errorf("--%s: %w", invalid.GetFlag().Name, cause).WithHint("%s", cause.Hint)}
	}
	// The rest are pflag's own numbers and switches, whose errors name Go functions.
	return UsageErrorf(cmd, "--%s: cannot use %q", invalid.GetFlag().Name, invalid.GetValue())
}

// Takes checks a verb's arguments against their names. A name in brackets may be
// left out, and one that ends in "..." may be repeated.
func Takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			missing := strings.TrimSuffix(names[len(args)], "...")
			return UsageErrorf(cmd, "%s is missing from `%s %s`", missing, cmd.CommandPath(), strings.Join(names, " ")).withCommonMistake(cmd, missing)
		}
		if len(args) > len(names) && (len(names) == 0 || !strings.Contains(names[len(names)-1], "...")) {
			return UsageErrorf(cmd, "%q is one argument too many for `%s`", args[len(names)], cmd.CommandPath()).withCommonMistake(cmd, "...")
		}
		return nil
	}
}

// Group makes cmd a verb that only holds others. Unlike cobra's default, it fails on a word that is none of them.
func Group(cmd *cobra.Command, verbs ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(verbs...)
	cmd.SuggestionsMinimumDistance = 2
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		err := UsageErrorf(cmd, "%q is not a %s command", args[0], cmd.CommandPath())
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 && (!cmd.HasParent() || len(args) > 1) {
			return err.WithHint("did you mean `%s %s`?", cmd.CommandPath(), near[0])
		}
		if !cmd.HasParent() {
			return err
		}
		// The word is most likely a sandbox's name.
		var words []string
		for _, verb := range verbs {
			words = append(words, verb.Name())
		}
		return err.WithHint("say what to do first: `%s %s NAME`", cmd.CommandPath(), strings.Join(words, "|"))
	}
	// Otherwise a flag that was meant for the verb hides that the verb is wrong.
	cmd.SetFlagErrorFunc(func(failed *cobra.Command, err error) error {
		if words := failed.Flags().Args(); failed == cmd && len(words) > 0 {
			return cmd.Args(cmd, words)
		}
		return FlagError(failed, err)
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	return cmd
}
