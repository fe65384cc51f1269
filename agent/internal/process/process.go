package process

import (
	"cmp"
	"context"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Stdio says what a process reads and writes.
type Stdio struct {
	Stdout, Stderr io.Writer
	// Merge gives the process one pipe for both, whose output goes to Stdout.
	Merge bool
	// Stdin is written to the process, and then its input ends, unless OpenStdin is set.
	Stdin     []byte
	OpenStdin bool
	// StdinFile is what it reads when it is given neither. Nil means /dev/null.
	StdinFile *os.File
	// Terminal puts all three on a pty, whose output goes to Stdout and whose input stays open.
	Terminal *proto.WindowSize
}

// A Process is a child whose input and output the agent carries.
type Process struct {
	*Child
	pumps    []*Pump
	input    *Input
	terminal *os.File
}

// Start spawns a process on pipes or a terminal. Any of spec.Files follow its stderr.
func (s *Spawner) Start(ctx context.Context, spec Spec, stdio Stdio) (p *Process, err error) {
	err = s.gate.Do(ctx, func() error {
		p, err = s.start(spec, stdio)
		return err
	})
	return p, err
}

func (s *Spawner) start(spec Spec, stdio Stdio) (*Process, error) {
	var ours, theirs [3]*os.File
	held, err := s.descriptors.open(&ours, &theirs, spec.User, &stdio)
	defer closeAll(theirs)
	p := &Process{}
	if err == nil {
		s.pipes.narrowIfMany(s.descriptors.held.Load(), theirs[1:])
		files := theirs
		files[0], files[2] = cmp.Or(theirs[0], stdio.StdinFile), cmp.Or(theirs[2], theirs[1])
		if spec.Terminal = stdio.Terminal != nil; spec.Terminal {
			files[0] = theirs[1]
		}
		spec.Files = append(files[:], spec.Files...)
		p.Child, err = s.spawn(&spec)
	}
	if err != nil {
		closeAll(ours)
		s.descriptors.held.Add(-held)
		return nil, err
	}
	p.connect(ours, &stdio, s.pipes, func(file *os.File) func() {
		return sync.OnceFunc(func() {
			_ = file.Close()
			s.descriptors.held.Add(-1)
		})
	})
	return p, nil
}

func (p *Process) connect(ours [3]*os.File, stdio *Stdio, sizer *pipeSizer, closer func(*os.File) func()) {
	if stdio.Terminal != nil {
		p.terminal, p.input = ours[1], TerminalInput(ours[1])
		// Closing the master hangs up, which a process that has only closed its descriptors has not asked for.
		release := closer(ours[1])
		p.pumps = []*Pump{NewPump(ours[1], stdio.Stdout, func() {
			<-p.done
			threads.Brief.Lock()
			defer threads.Brief.Unlock()
			release()
		})}
		p.input.Feed(stdio.Stdin, len(stdio.Stdin) > 0 && !stdio.OpenStdin)
		return
	}
	p.pumps = []*Pump{newPump(ours[1], stdio.Stdout, closer(ours[1]), sizer)}
	if ours[2] != nil {
		p.pumps = append(p.pumps, newPump(ours[2], stdio.Stderr, closer(ours[2]), sizer))
	}
	if ours[0] != nil {
		p.input = newInput(ours[0], closer(ours[0]))
		p.input.Feed(stdio.Stdin, !stdio.OpenStdin)
	}
}

// Flush delivers what an ended process wrote, and closes its input. A background
// child that still holds a pipe lives on: what it writes is read and dropped.
// Unblock is called to make the writers stop waiting, once such a child can no longer flood them.
func (p *Process) Flush(unblock func()) {
	for _, pump := range p.pumps {
		pump.pause.Lock()
	}
	unblock()
	for _, pump := range p.pumps {
		pump.Switch(io.Discard)
		pump.pause.Unlock()
	}
	if p.input != nil && p.terminal == nil {
		p.input.close()
	}
}

// Input returns the process's input, or nil if it reads none from the agent.
func (p *Process) Input() *Input { return p.input }

// Terminal returns the master of the process's terminal, or nil.
func (p *Process) Terminal() *os.File { return p.terminal }

// SignalForeground signals the process group that a key on a terminal would.
func (p *Process) SignalForeground(signal unix.Signal) error {
	if p.terminal != nil {
		if group := Foreground(p.terminal); group > 0 {
			return p.kill(-group, signal)
		}
	}
	return p.SignalGroup(signal)
}

// A descriptorBudget keeps commands from taking the descriptors that the agent needs
// to accept a connection and read /proc, and so to kill them.
type descriptorBudget struct {
	limit int64
	held  atomic.Int64
}

// open makes the pipes or the terminal, and returns how many descriptors it has charged for.
func (b *descriptorBudget) open(ours, theirs *[3]*os.File, u *User, stdio *Stdio) (held int64, err error) {
	piped, outputs := len(stdio.Stdin) > 0 || stdio.OpenStdin, 2
	if stdio.Merge || stdio.Terminal != nil {
		outputs = 1
	}
	if held = int64(outputs); piped && stdio.Terminal == nil {
		held++
	}
	if b.held.Add(held) > b.limit {
		return held, explainShortage(unix.EMFILE)
	}
	if stdio.Terminal != nil {
		ours[1], theirs[1], err = OpenTerminal(*stdio.Terminal, u)
		return held, err
	}
	if piped {
		ours[0], theirs[0], err = InputPipe(u)
	}
	for fd := 1; fd <= outputs && err == nil; fd++ {
		ours[fd], theirs[fd], err = OutputPipe(u)
	}
	return held, err
}

func closeAll(files [3]*os.File) {
	for _, file := range files {
		if file != nil {
			_ = file.Close()
		}
	}
}
