package command

import (
	"context"
	"errors"
	"io"
	"syscall"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

// localStreams says what a command's streams are joined to.
type localStreams struct {
	// stdin is nil if no input is passed on.
	stdin          io.Reader
	stdout, stderr io.Writer
	terminal       bool
}

// A streamError is a failure of this process's own stdin, stdout or stderr.
type streamError struct{ error }

// explained returns the error to print. A reader that closed the pipe, as `head` does, gets no message.
func (e streamError) explained() error {
	if errors.Is(e.error, syscall.EPIPE) {
		return app.InterruptError{Signal: syscall.SIGPIPE}
	}
	return cmdline.LocalError("cannot relay the command's input or output: %w", e.error)
}

// relay carries a stream until its command ends, with the local terminal raw meanwhile if both sides have one.
func (v Verbs) relay(ctx context.Context, box *client.Sandbox, stream *client.Stream, link localStreams) (*proto.Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if link.terminal {
		if link.stdin != nil {
			restore, err := makeRaw(v.Stdin)
			if err != nil {
				return nil, streamError{err}
			}
			defer restore()
		}
		go v.followResizes(ctx, stream)
	}
	stream.OnGap = v.ShowGap
	// Neither a read of stdin nor a write to a stalled stdout can be cancelled. So
	// each has a goroutine, which at worst ends with the process.
	if link.stdin != nil {
		go func() {
			if err := sendInput(stream, link.stdin); err != nil {
				cancel(err)
			}
		}()
	}
	results := make(chan *proto.Result, 1)
	go func() {
		result, err := stream.Copy(localWriter{link.stdout}, localWriter{link.stderr})
		if err != nil {
			cancel(err)
			return
		}
		results <- result
	}()
	select {
	case result := <-results:
		return result, nil
	case <-ctx.Done():
	}
	err := context.Cause(ctx)
	if errors.Is(err, proto.CodeUnreachable) {
		err = hint.With(proto.ErrorOf(err), proto.Step{Action: proto.ActionAttach, Sandbox: box.Name(), ID: stream.Command.ID, Note: "the command may still be running"})
	}
	return nil, err
}

// sendInput passes stdin on, then its end. It fails only if stdin does: a command
// need not read all its input, and a broken stream shows on the output's side.
func sendInput(stream *client.Stream, stdin io.Reader) error {
	buffer := make([]byte, proto.MaxFrame)
	for {
		n, readErr := stdin.Read(buffer)
		if _, err := stream.Write(buffer[:n]); err != nil {
			return nil
		}
		if errors.Is(readErr, io.EOF) {
			_ = stream.CloseStdin()
			return nil
		}
		if readErr != nil {
			return streamError{readErr}
		}
	}
}

// A localWriter marks its failures as this side's.
type localWriter struct{ io.Writer }

func (w localWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil {
		err = streamError{err}
	}
	return n, err
}
