package command

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

// detachKey is Ctrl-], as in telnet.
const detachKey = 0x1d

var errDetached = errors.New("detached")

func (v Verbs) Attach() *cobra.Command {
	var q proto.AttachQuery
	var interactive bool
	cmd := &cobra.Command{
		Use:   "attach NAME ID",
		Short: "Print a command's output, from its start, until it ends",
		Long: `Print a command's output until it ends. Any number of readers may attach, and none
slows the command: one that falls behind is told how much it missed.

Ctrl-C leaves the command running. With -i on a command that has a terminal, every
key goes to the command, and Ctrl-] leaves.

` + exitStatusHelp,
		Example: `  id=$(bulkhead exec box --detach -- make -j8)
  bulkhead attach box $id
  bulkhead attach box main --stdout-offset 1m`,
		Args:              cmdline.Takes("NAME", "ID"),
		ValidArgsFunction: v.CompleteSandboxAndCommand,
		RunE: v.AttachedAction(func(ctx context.Context, c *client.Client, args []string) error {
			return app.UntilSignal(ctx, v.Signals, func(ctx context.Context) error {
				return app.WithListHint(v.attach(ctx, c.Sandbox(args[0]), args[1], q, interactive), args[0])
			})
		}),
	}
	cmd.Flags().Var(cmdline.SizeValue(&q.StdoutOffset), "stdout-offset", "skip this much of stdout")
	cmd.Flags().Var(cmdline.SizeValue(&q.StderrOffset), "stderr-offset", "skip this much of stderr")
	cmd.Flags().BoolVarP(&interactive, "interactive", "i", false, "pass stdin on, to a command that was started with -i")
	return app.ExitsAsCommand(cmd)
}

func (v Verbs) attach(ctx context.Context, box *client.Sandbox, id string, q proto.AttachQuery, interactive bool) error {
	if v.JSON() {
		if interactive || q != (proto.AttachQuery{}) {
			return cmdline.LocalError("cannot pass on input or skip output with -o json, which prints a whole result").
				WithHint("use `bulkhead command send` and `bulkhead command expect`")
		}
		return v.wait(ctx, box, id, 0)
	}
	stream, err := box.Attach(ctx, id, q)
	if err != nil {
		return err
	}
	defer stream.Close()
	link := localStreams{stdout: v.Stdout, stderr: v.Stderr, terminal: interactive && stream.Command.Terminal}
	if interactive {
		link.stdin = v.Stdin
	}
	if link.terminal && render.IsTerminal(v.Stdin) {
		link.stdin = untilDetachKey{v.Stdin}
	}
	result, err := v.relay(ctx, box, stream, link)
	if local, ok := errors.AsType[streamError](err); ok && errors.Is(local.error, errDetached) {
		v.Notef("detached; %s is still running", id)
		return nil
	} else if ok {
		return local.explained()
	}
	if err != nil {
		return err
	}
	v.ShowNotices(box.Name(), result)
	return app.ExitStatus(result.ExitStatus())
}

type untilDetachKey struct{ io.Reader }

func (r untilDetachKey) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if before := bytes.IndexByte(p[:n], detachKey); before >= 0 {
		return before, errDetached
	}
	return n, err
}
