package cmdline

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func YesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "do not ask first")
}

// These flags mean the same on every verb that has them.

func CwdFlag(cmd *cobra.Command, cwd *string) {
	cmd.Flags().StringVarP(cwd, "cwd", "w", "", "`directory` to start in")
}

func EnvFlag(cmd *cobra.Command, env *map[string]string) {
	cmd.Flags().VarP(envValue(env), "env", "e", "set a variable, or pass on one that is set here (repeatable)")
}

func UserFlag(cmd *cobra.Command, user *string) {
	cmd.Flags().StringVarP(user, "user", "u", "", "act in the sandbox as this `user`[:group], by name or number")
}

func EncodingFlag(cmd *cobra.Command, encoding *proto.Encoding) {
	ChoiceVar(cmd, encoding, "encoding", "how -o json carries bytes (default text)", proto.EncodingText, proto.EncodingBase64)
}

func SinceFlag(cmd *cobra.Command, since *time.Time) {
	cmd.Flags().VarP(TimeValue(since), "since", "s", "leave out what came before this: 14:02, a date and time, or 30m for that long ago")
}

func UntilFlag(cmd *cobra.Command, until *time.Time) {
	cmd.Flags().VarP(TimeValue(until), "until", "e", "leave out what came after this")
}

// TimelineFlags adds the filters that history and events share. kinds says what --kind takes.
func TimelineFlags(cmd *cobra.Command, q *proto.TimelineQuery, kinds string) {
	SinceFlag(cmd, &q.Since)
	UntilFlag(cmd, &q.Until)
	flags := cmd.Flags()
	flags.StringSliceVarP(&q.Kinds, "kind", "k", nil, "show only this `kind` (repeatable): "+kinds)
	flags.StringVar(&q.RequestID, "request", "", "show only what belongs to this request `id`")
	flags.Int64Var(&q.After, "after", 0, "leave out entries up to this sequence `number`")
	flags.IntVarP(&q.Last, "last", "n", 0, "show only the newest `N` entries")
}
