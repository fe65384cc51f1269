package cli

import (
	"context"
	"io"
	"os"
	"syscall"

	"golang.org/x/term"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// terminalOf returns the descriptor of a stream that is a terminal.
func terminalOf(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

func isTerminal(stream any) bool {
	_, ok := terminalOf(stream)
	return ok
}

// windowSize is that of the local terminal, or the classic size where there is none.
func (a *app) windowSize() *proto.WindowSize {
	for _, stream := range []any{a.stdout, a.stderr, a.stdin} {
		if fd, ok := terminalOf(stream); ok {
			if cols, rows, err := term.GetSize(fd); err == nil && cols > 0 && rows > 0 {
				return &proto.WindowSize{Rows: uint16(rows), Cols: uint16(cols)}
			}
		}
	}
	return &proto.WindowSize{Rows: 24, Cols: 80}
}

// makeRaw hands every key to the reader of stdin until restore. It does nothing to a stdin that is no terminal.
func makeRaw(stdin io.Reader) (restore func(), err error) {
	fd, ok := terminalOf(stdin)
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
func (a *app) followResizes(ctx context.Context, stream *client.Stream) {
	resized, stop := catch(syscall.SIGWINCH)
	defer stop()
	// The first round covers a change since the request was made.
	for stream.Resize(*a.windowSize()) == nil {
		select {
		case <-resized:
		case <-ctx.Done():
			return
		}
	}
}
