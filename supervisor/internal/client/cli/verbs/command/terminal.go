package command

import (
	"context"
	"io"

	"golang.org/x/term"

	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

// makeRaw hands every key to the reader of stdin until restore. It does nothing to a stdin that is no terminal.
func makeRaw(stdin io.Reader) (restore func(), err error) {
	fd, ok := render.TerminalOf(stdin)
	if !ok {
		return func() {}, nil
	}
	before, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	return func() { _ = term.Restore(fd, before) }, nil // fails only if the terminal is gone
}

// followResizes keeps the command's terminal the size of the local one until ctx ends.
func (v Verbs) followResizes(ctx context.Context, stream *client.Stream) {
	resized, stop := app.Resizes()
	defer stop()
	// The first round covers a change since the request was made.
	for stream.Resize(*v.WindowSize()) == nil {
		select {
		case <-resized:
		case <-ctx.Done():
			return
		}
	}
}
