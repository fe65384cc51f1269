package process

import (
	"context"
	"os"
	"syscall"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// ErrStdinClosed is the answer to input that no process can read.
var ErrStdinClosed = proto.CodeStdinClosed.Errorf("cannot send input: the command's stdin is closed").
	WithHint("start the command with open stdin or a terminal, and close its input last")

const (
	ctrlD = "\x04"
	// repeatEOFPeriod is how often a terminal's end of input is typed again.
	repeatEOFPeriod = 500 * time.Millisecond
)

// An Input feeds a pipe or terminal, one caller at a time.
type Input struct {
	file *os.File
	conn syscall.RawConn
	// close is nil for a terminal, whose input ends with a key.
	close func()
	// writing is a lock that a caller can stop waiting for. It guards the fields below.
	writing chan struct{}
	midLine bool
	// ended is set from a terminal's end of input to its next write, and repeatingEOF while repeatEOF runs.
	ended, repeatingEOF bool
}

// TerminalInput returns the input of the terminal whose master is given.
func TerminalInput(master *os.File) *Input { return newInput(master, nil) }

func newInput(file *os.File, closeFile func()) *Input {
	conn, _ := file.SyscallConn() // fails only for a nil file
	return &Input{file: file, conn: conn, close: closeFile, writing: make(chan struct{}, 1)}
}

// Write returns once all of p is written, the input is closed or ctx ends.
func (in *Input) Write(ctx context.Context, p []byte) error {
	return in.exclusively(ctx, func() error { return in.write(ctx, p) })
}

// Close ends the input after all that was written before.
func (in *Input) Close(ctx context.Context) error {
	return in.exclusively(ctx, func() error { return in.end(ctx) })
}

// Feed writes p in the background, ahead of any later call, and then ends the input if last is set.
func (in *Input) Feed(p []byte, last bool) {
	in.writing <- struct{}{}
	background.Go(func() {
		defer func() { <-in.writing }()
		// A command need not read its input.
		if _ = in.write(context.Background(), p); last {
			_ = in.end(context.Background())
		}
	})
}

func (in *Input) exclusively(ctx context.Context, call func() error) error {
	select {
	case in.writing <- struct{}{}:
		defer func() { <-in.writing }()
		return call()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (in *Input) write(ctx context.Context, p []byte) error {
	if len(p) == 0 {
		return nil
	}
	interrupted := make(chan struct{})
	stop := background.AfterDone(ctx, func() {
		defer close(interrupted)
		_ = in.file.SetWriteDeadline(time.Unix(1, 0))
	})
	_, err := threads.Write(in.conn, p)
	if !stop() {
		<-interrupted
		_ = in.file.SetWriteDeadline(time.Time{})
	}
	in.midLine, in.ended = p[len(p)-1] != '\n' && p[len(p)-1] != '\r', false
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return ErrStdinClosed
}

func (in *Input) end(ctx context.Context) error {
	if in.close != nil {
		in.close()
		return nil
	}
	// In the middle of a line, the first Ctrl-D only hands that line over.
	keys := ctrlD
	if in.midLine {
		keys += ctrlD
	}
	err := in.write(ctx, []byte(keys))
	if in.midLine, in.ended = false, err == nil; in.ended && !in.repeatingEOF {
		in.repeatingEOF = true
		background.Go(in.repeatEOF)
	}
	return err
}

// repeatEOF keeps a terminal's input ended, as a pipe's stays, until more is written or
// the terminal closes. A Ctrl-D serves one read, and is lost if a line editor starts after it.
func (in *Input) repeatEOF() {
	for again := true; again; {
		time.Sleep(repeatEOFPeriod)
		in.writing <- struct{}{}
		// The write may fail on a full terminal, which already holds enough of them.
		again = in.ended && Control(in.file, func(fd int) error { _, _ = syscall.Write(fd, []byte(ctrlD)); return nil }) == nil
		in.repeatingEOF = again
		<-in.writing
	}
}
