package session

import (
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// largestPipe is the most that a process without privileges can make a pipe hold.
const largestPipe = 1 << 20

// pipes are the stdio of a session with no terminal. Both last as long as the shell,
// because a running shell cannot be handed a new descriptor.
type pipes struct {
	// outputWriter shares its file status flags with the shell's descriptors.
	outputReader, outputWriter *os.File
	// inputReader has a writer only while a command takes input, so that closing that writer ends the input.
	inputReader *os.File
}

func openPipes(user *process.User) (_ stdio, err error) {
	p := &pipes{}
	if p.outputReader, p.outputWriter, err = process.OutputPipe(user); err != nil {
		return nil, err
	}
	inputWriter, inputReader, err := process.InputPipe(user)
	if err != nil {
		p.close(nil)
		return nil, err
	}
	_ = inputWriter.Close()
	p.inputReader = inputReader
	setStatusFlags(p.inputReader, unix.O_NONBLOCK) // each command opens the pipe anew, and so has flags of its own
	return p, nil
}

func (p *pipes) files(socket, text *os.File) []*os.File {
	return []*os.File{socket, socket, socket, text, p.inputReader, p.outputWriter}
}

// start reads the output until its last writer has gone, so that a job under nohup outlives the shell with no SIGPIPE.
func (p *pipes) start(s *shell) *process.Pump {
	write(s.socket, s.openingOnPipes())
	return process.NewPump(p.outputReader, io.Discard, func() { _ = p.outputReader.Close() })
}

func (p *pipes) prepare(r *run) (stdinSource, error) {
	setStatusFlags(p.outputWriter, 0)
	if len(r.stdin) == 0 && !r.openStdin {
		return fromNothing, nil
	}
	threads.Brief.Lock()
	defer threads.Brief.Unlock()
	return fromRequest, process.Control(p.inputReader, func(reader int) error {
		writer, err := unix.Open("/proc/self/fd/"+strconv.Itoa(reader), unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return cannotOpen(err)
		}
		r.inputFile = newFile(writer, unix.O_NONBLOCK)
		r.input = process.PipeInput(r.inputFile)
		r.input.Feed(r.stdin, !r.openStdin)
		return nil
	})
}

func (p *pipes) openInput() (*os.File, *process.Input) { return nil, nil }

func (p *pipes) discardInput(r *run) {
	if r.inputFile == nil {
		return
	}
	_ = process.Control(p.inputReader, func(fd int) (err error) { // reading ends with EOF or EAGAIN
		buffer := make([]byte, 4<<10)
		for left := largestPipe; left > 0 && err == nil; left -= len(buffer) {
			_, err = threads.ReadNow(uintptr(fd), buffer)
		}
		return err
	})
}

func (p *pipes) resize(proto.WindowSize) error { return nil }

// close sends the shell's jobs the SIGHUP that the kernel sends for a terminal.
func (p *pipes) close(child *process.Child) {
	closeAll(p.outputWriter, p.inputReader)
	if child == nil {
		closeAll(p.outputReader)
		return
	}
	for _, signal := range []unix.Signal{unix.SIGHUP, unix.SIGCONT} {
		_ = unix.Kill(-child.PID, signal) // there is no job
	}
}
