package cmdline

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A parsed is a flag's value that is read by a function. Its default belongs in its usage text.
type parsed struct {
	kind string
	set  func(string) error
}

func (p parsed) Set(text string) error { return p.set(text) }

func (p parsed) Type() string { return p.kind }

func (p parsed) String() string { return "" }

func ParsedInto[T any](kind string, target *T, parse func(string) (T, error)) pflag.Value {
	return parsed{kind, func(text string) (err error) {
		*target, err = parse(text)
		return err
	}}
}

// appendedTo is ParsedInto for a flag that may be repeated.
func appendedTo[T any](kind string, target *[]T, parse func(string) (T, error)) pflag.Value {
	return parsed{kind, func(text string) error {
		item, err := parse(text)
		*target = append(*target, item)
		return err
	}}
}

func SizeValue(target *int64) pflag.Value { return ParsedInto("size", target, human.ParseSize) }

func DurationValue(target *time.Duration) pflag.Value {
	return ParsedInto("duration", target, human.ParseDuration)
}

func MillisValue(target *proto.Millis) pflag.Value {
	return ParsedInto("duration", target, func(text string) (proto.Millis, error) {
		d, err := human.ParseDuration(text)
		return proto.MillisOf(d), err
	})
}

func TimeValue(target *time.Time) pflag.Value {
	return ParsedInto("time", target, func(text string) (time.Time, error) { return human.ParseTime(text, time.Now()) })
}

// envValue reads KEY=VALUE, or KEY alone for the value that it has here, which keeps a secret off the command line.
func envValue(target *map[string]string) pflag.Value {
	return pairValue(target, func(key string) (string, error) {
		value, ok := os.LookupEnv(key)
		if !ok {
			return "", LocalError("cannot pass on %s, which is not set here", key).WithHint("export it, or write %s=VALUE", key)
		}
		return value, nil
	})
}

func labelValue(target *map[string]string) pflag.Value {
	return pairValue(target, func(string) (string, error) { return "", nil })
}

func pairValue(target *map[string]string, bare func(key string) (string, error)) pflag.Value {
	return parsed{"key=value", func(text string) (err error) {
		key, value, found := strings.Cut(text, "=")
		if key == "" {
			return LocalError("cannot use a value with no name").WithHint("write it as KEY=VALUE")
		}
		if !found {
			value, err = bare(key)
		}
		if *target == nil {
			*target = map[string]string{}
		}
		(*target)[key] = value
		return err
	}}
}

// ChoiceVar adds a flag that takes one of a few words.
func ChoiceVar[T ~string](cmd *cobra.Command, target *T, name, usage string, choices ...T) {
	ChoiceVarP(cmd, cmd.Flags(), target, name, "", usage, choices...)
}

func ChoiceVarP[T ~string](cmd *cobra.Command, flags *pflag.FlagSet, target *T, name, short, usage string, choices ...T) {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	flags.VarP(parsed{strings.Join(words, "|"), func(text string) error {
		word := strings.ToLower(strings.TrimSpace(text))
		if !slices.Contains(words, word) {
			return LocalError("cannot use %q", text).WithHint("choose one of: %s", strings.Join(words, ", "))
		}
		*target = T(word)
		return nil
	}}, name, short, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)) // fails only for an unknown flag
}
