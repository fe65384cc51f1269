package cli

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) commandExpectCommand() *cobra.Command {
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
		Args:              takes("NAME", "ID", "PATTERN..."),
		ValidArgsFunction: a.completeSandboxAndCommand,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, args []string) error {
			req.Patterns = args[1:]
			if !a.json() {
				req.Encoding = proto.EncodingBase64
			}
			reply, err := box.Expect(ctx, args[0], req)
			if err != nil {
				return err
			}
			if err := a.print(reply, func() error { return a.showExpected(req, reply) }); err != nil {
				return err
			}
			switch {
			case reply.Pattern != nil:
				return nil
			case reply.Result != nil:
				return exitStatus(exitFailed)
			}
			return exitStatus(proto.ExitTimedOut)
		}),
	}
	cmd.Flags().Var(millisValue(&req.Timeout), "timeout", "give up after this long (default 30s)")
	cmd.Flags().Var(sizeValue(&req.Offset), "offset", "skip this much of the output")
	choiceVar(cmd, &req.Stream, "stream", "which output to read", proto.Stdout, proto.Stderr)
	return standIn(cmd)
}

func (a *app) showExpected(req proto.ExpectRequest, reply *proto.ExpectReply) error {
	if reply.Skipped > 0 {
		a.notef("%d bytes, from offset %d, are no longer kept", reply.Skipped, req.Offset)
	}
	if _, err := io.Copy(a.stdout, io.MultiReader(decoded(reply.Output), decoded(reply.Match))); err != nil {
		return err
	}
	switch {
	case reply.Pattern != nil:
	case reply.Result != nil:
		a.notef("nothing matched before the command ended (%s)", ending(reply.Result).text)
	default:
		a.notef("nothing matched within %s", human.Duration(req.Timeout.Duration()))
	}
	return nil
}
