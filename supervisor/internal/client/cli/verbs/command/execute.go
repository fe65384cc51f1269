package command

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

// execute runs req, relays the command's input, output and
// signals, and returns its status as an [app.ExitStatus].
func (v Verbs) execute(ctx context.Context, box *client.Sandbox, req proto.ExecRequest) error {
	buffered := v.JSON() || req.MaxOutput > 0
	if buffered && req.Terminal != nil && req.OpenStdin && render.IsTerminal(v.Stdin) {
		return cmdline.LocalError("cannot collect the output of a terminal that you type in, since you would see none of it").
			WithHint("leave out -o json and --max-output")
	}
	if req.ID == "" {
		req.ID = ident.New("cmd") // known from the start, so that a signal can follow the request at once
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	remote := remoteCommand{box: box, id: req.ID, onTerminal: req.Terminal != nil && req.OpenStdin}
	go func() { cancel(remote.forward(ctx, v.Signals)) }()

	var result *proto.Result
	var err error
	if buffered {
		result, err = v.collect(ctx, box, req)
	} else {
		result, err = v.stream(ctx, box, req, v.Stdout, v.Stderr)
	}
	if local, ok := errors.AsType[streamError](err); ok {
		// The command would otherwise write to nobody, or wait for its input, for ever.
		_ = remote.kill(ctx, "its caller could not relay its input or output")
		return local.explained()
	}
	if _, ok := errors.AsType[app.InterruptError](err); ok && remote.onTerminal {
		remote.hangUp(ctx)
	}
	if err != nil {
		return err
	}
	suggestShell(req, result)
	if buffered {
		return v.showResult(box, result)
	}
	if req.Terminal != nil && result.Outcome != proto.OutcomeExited && result.Error == nil && render.IsTerminal(v.Stderr) {
		fmt.Fprintln(v.Stderr) // the cursor may be after a prompt
	}
	v.ShowNotices(box.Name(), result)
	return app.ExitStatus(result.ExitStatus())
}

// collect runs req for a result with its output capped.
func (v Verbs) collect(ctx context.Context, box *client.Sandbox, req proto.ExecRequest) (*proto.Result, error) {
	if !v.JSON() {
		req.Encoding = proto.EncodingBase64
	}
	if !req.OpenStdin {
		return box.Exec(ctx, req)
	}
	// Input of any size and any bytes needs a stream. The result with its output is then asked for.
	result, err := v.stream(ctx, box, req, io.Discard, io.Discard)
	if err != nil || result.Outcome == proto.OutcomeLost || result.Outcome == proto.OutcomeNotStarted {
		return result, err
	}
	return box.Wait(ctx, req.ID)
}

func (v Verbs) stream(ctx context.Context, box *client.Sandbox, req proto.ExecRequest, stdout, stderr io.Writer) (*proto.Result, error) {
	stream, err := box.Stream(ctx, req)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	link := localStreams{stdout: stdout, stderr: stderr, terminal: req.Terminal != nil}
	if req.OpenStdin {
		link.stdin = v.Stdin
	}
	return v.relay(ctx, box, stream, link)
}

// showResult prints a result that carries its output, and returns its status as an [app.ExitStatus].
func (v Verbs) showResult(box *client.Sandbox, result *proto.Result) error {
	err := v.Print(result, func() error { return v.ShowOutput(box.Name(), result) })
	if err != nil {
		return streamError{err}.explained()
	}
	return app.ExitStatus(result.ExitStatus())
}
