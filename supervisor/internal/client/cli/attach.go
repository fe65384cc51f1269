package cli

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// detachKey is Ctrl-], as in telnet.
const detachKey = 0x1d

var errDetached = errors.New("detached")

func (a *app) attachCommand() *cobra.Command {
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
		Args:              takes("NAME", "ID"),
		ValidArgsFunction: a.completeSandboxAndCommand,
		RunE: a.runAttached(func(ctx context.Context, c *client.Client, args []string) error {
			return untilSignal(ctx, a.signals, func(ctx context.Context) error {
				return withListHint(a.attach(ctx, c.Sandbox(args[0]), args[1], q, interactive), args[0])
			})
		}),
	}
	cmd.Flags().Var(sizeValue(&q.StdoutOffset), "stdout-offset", "skip this much of stdout")
	cmd.Flags().Var(sizeValue(&q.StderrOffset), "stderr-offset", "skip this much of stderr")
	cmd.Flags().BoolVarP(&interactive, "interactive", "i", false, "pass stdin on, to a command that was started with -i")
	return standIn(cmd)
}

func (a *app) attach(ctx context.Context, box *client.Sandbox, id string, q proto.AttachQuery, interactive bool) error {
	if a.json() {
		if interactive || q != (proto.AttachQuery{}) {
			return localError("cannot pass on input or skip output with -o json, which prints a whole result").
				WithHint("use `bulkhead command send` and `bulkhead command expect`")
		}
		return a.wait(ctx, box, id, 0)
	}
	stream, err := box.Attach(ctx, id, q)
	if err != nil {
		return err
	}
	defer stream.Close()
	link := wiring{stdout: a.stdout, stderr: a.stderr, terminal: interactive && stream.Command.Terminal}
	if interactive {
		link.stdin = a.stdin
	}
	if link.terminal && isTerminal(a.stdin) {
		link.stdin = untilDetachKey{a.stdin}
	}
	result, err := a.relay(ctx, box, stream, link)
	if local, ok := errors.AsType[streamError](err); ok && errors.Is(local.error, errDetached) {
		a.notef("detached; %s is still running", id)
		return nil
	} else if ok {
		return local.explained()
	}
	if err != nil {
		return err
	}
	a.report(box, result)
	return exitStatus(result.ExitStatus())
}

type untilDetachKey struct{ io.Reader }

func (r untilDetachKey) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if before := bytes.IndexByte(p[:n], detachKey); before >= 0 {
		return before, errDetached
	}
	return n, err
}
