package command

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) commandExpectCommand() *cobra.Command {
	req := proto.ExpectRequest{Timeout: proto.MillisOf(30 * time.Second)}
	cmd := &cobra.Command{
		Use:   "expect NAME ID PATTERN...",
		Short: "Wait until a command prints something",
		Long: `Print a command's output up to the first match of any PATTERN, a regular expression.
To go on from there, pass the next_offset of -o json as --offset.

It exits with 0 on a match, 1 if the command ended with none, 124 if the time ran
out, and 125 for a failure of Bulkhead's own. The command is never disturbed.`,
		Example: `  bulkhead command expect box web 'Listening on' --timeout 1m
  bulkhead command expect box login '[Pp]assword:' --offset 120 -o json`,
		Args:              cmdline.Takes("NAME", "ID", "PATTERN..."),
		ValidArgsFunction: v.CompleteSandboxAndCommand,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, args []string) error {
			req.Patterns = args[1:]
			if !v.JSON() {
				req.Encoding = proto.EncodingBase64
			}
			reply, err := box.Expect(ctx, args[0], req)
			if err != nil {
				return err
			}
			if err := v.Print(reply, func() error { return v.ShowExpected(req, reply) }); err != nil {
				return err
			}
			switch {
			case reply.Pattern != nil:
				return nil
			case reply.Result != nil:
				return app.ExitStatus(app.ExitFailed)
			}
			return app.ExitStatus(proto.ExitTimedOut)
		}),
	}
	cmd.Flags().Var(cmdline.MillisValue(&req.Timeout), "timeout", "give up after this long (default 30s)")
	cmd.Flags().Var(cmdline.SizeValue(&req.Offset), "offset", "skip this much of the output")
	cmdline.ChoiceVar(cmd, &req.Stream, "stream", "which output to read", proto.Stdout, proto.Stderr)
	return app.ExitsAsCommand(cmd)
}
