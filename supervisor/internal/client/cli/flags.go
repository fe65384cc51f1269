package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// These flags mean the same on every verb that has them.

func cwdFlag(cmd *cobra.Command, cwd *string) {
	cmd.Flags().StringVarP(cwd, "cwd", "w", "", "`directory` to start in")
}

func envFlag(cmd *cobra.Command, env *map[string]string) {
	cmd.Flags().VarP(envValue(env), "env", "e", "set a variable, or pass on one that is set here (repeatable)")
}

func userFlag(cmd *cobra.Command, user *string) {
	cmd.Flags().StringVarP(user, "user", "u", "", "act in the sandbox as this `user`[:group], by name or number")
}

func encodingFlag(cmd *cobra.Command, encoding *proto.Encoding) {
	choiceVar(cmd, encoding, "encoding", "how -o json carries bytes (default text)", proto.EncodingText, proto.EncodingBase64)
}

func sinceFlag(cmd *cobra.Command, since *time.Time) {
	cmd.Flags().VarP(timeValue(since), "since", "s", "leave out what came before this: 14:02, a date and time, or 30m for that long ago")
}

func untilFlag(cmd *cobra.Command, until *time.Time) {
	cmd.Flags().VarP(timeValue(until), "until", "e", "leave out what came after this")
}

// timelineFlags adds the filters that history and events share. kinds says what --kind takes.
func timelineFlags(cmd *cobra.Command, q *proto.TimelineQuery, kinds string) {
	sinceFlag(cmd, &q.Since)
	untilFlag(cmd, &q.Until)
	flags := cmd.Flags()
	flags.StringSliceVarP(&q.Kinds, "kind", "k", nil, "show only this `kind` (repeatable): "+kinds)
	flags.StringVar(&q.RequestID, "request", "", "show only what belongs to this request `id`")
	flags.Int64Var(&q.After, "after", 0, "leave out entries up to this sequence `number`")
	flags.IntVarP(&q.Last, "last", "n", 0, "show only the newest `N` entries")
}
