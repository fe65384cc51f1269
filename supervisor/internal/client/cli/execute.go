package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// execute runs req and stands in for it: it relays the command's input, output and
// signals, and returns its status as an [exitStatus].
func (a *app) execute(ctx context.Context, box *client.Sandbox, req proto.ExecRequest) error {
	buffered := a.json() || req.MaxOutput > 0
	if buffered && req.Terminal != nil && req.OpenStdin && isTerminal(a.stdin) {
		return localError("cannot collect the output of a terminal that you type in, since you would see none of it").
			WithHint("leave out -o json and --max-output")
	}
	if req.ID == "" {
		req.ID = ident.New("cmd") // known from the start, so that a signal can follow the request at once
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	remote := remoteCommand{box: box, id: req.ID, onTerminal: req.Terminal != nil && req.OpenStdin}
	go func() { cancel(remote.forward(ctx, a.signals)) }()

	var result *proto.Result
	var err error
	if buffered {
		result, err = a.collect(ctx, box, req)
	} else {
		result, err = a.stream(ctx, box, req, a.stdout, a.stderr)
	}
	if local, ok := errors.AsType[streamError](err); ok {
		// The command would otherwise write to nobody, or wait for its input, for ever.
		_ = remote.kill(ctx, "its caller could not relay its input or output")
		return local.explained()
	}
	if _, ok := errors.AsType[interrupted](err); ok && remote.onTerminal {
		remote.hangUp(ctx)
	}
	if err != nil {
		return err
	}
	suggestShell(req, result)
	if buffered {
		return a.showResult(box, result)
	}
	if req.Terminal != nil && result.Outcome != proto.OutcomeExited && result.Error == nil && isTerminal(a.stderr) {
		fmt.Fprintln(a.stderr) // the cursor may be after a prompt
	}
	a.report(box, result)
	return exitStatus(result.ExitStatus())
}

// collect runs req for a result with its output capped.
func (a *app) collect(ctx context.Context, box *client.Sandbox, req proto.ExecRequest) (*proto.Result, error) {
	if !a.json() {
		req.Encoding = proto.EncodingBase64
	}
	if !req.OpenStdin {
		return box.Exec(ctx, req)
	}
	// Input of any size and any bytes needs a stream. The result with its output is then asked for.
	result, err := a.stream(ctx, box, req, io.Discard, io.Discard)
	if err != nil || result.Outcome == proto.OutcomeLost || result.Outcome == proto.OutcomeNotStarted {
		return result, err
	}
	return box.Wait(ctx, req.ID)
}

func (a *app) stream(ctx context.Context, box *client.Sandbox, req proto.ExecRequest, stdout, stderr io.Writer) (*proto.Result, error) {
	stream, err := box.Stream(ctx, req)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	link := wiring{stdout: stdout, stderr: stderr, terminal: req.Terminal != nil}
	if req.OpenStdin {
		link.stdin = a.stdin
	}
	return a.relay(ctx, box, stream, link)
}
