package session

import (
	"bytes"
	"strconv"
	"strings"
	"sync"
)

// A shell reports on its socket with labels: NUL, the dialect's tag, one of these
// words, the number of a command, perhaps more, and NUL. What stands before a label
// is its body, or is the shell's own chatter, such as a prompt.
const (
	labelStarted = "started"
	labelEnded   = "ended"
	// labelStatus has $?, $- and $PWD. Its body brings back the hooks that were removed.
	labelStatus = "status"
	labelDir    = "dir"
	// labelExports has the exported variables as its body.
	labelExports = "exports"
	// labelBroken says that the shell has lost the descriptors that commands need.
	labelBroken = "broken"
)

// maxBody is twice the environment that Linux lets a program start with.
const maxBody = 4 << 20

// A state is what a shell last said of itself.
type state struct {
	status int
	flags  string
	hooks  string
	dir    string
	// exports is shell text that sets the exported variables.
	exports string
}

// Progress is how far one command has come.
type progress struct {
	number int
	// started is closed when the shell takes the command up, and ended when it is done with it.
	started, ended chan struct{}
	// broken is set before ended is closed.
	broken bool
}

// A listener is written what a shell sends on its socket.
type listener struct {
	opener []byte

	mu      sync.Mutex
	pending []byte
	// searched is how much of pending is known to start no label.
	searched int
	overflow bool
	state    state
	current  *progress
}

func newListener(tag string) *listener {
	return &listener{opener: []byte("\x00" + tag + " "), current: &progress{}}
}

// next begins to follow a new command.
func (l *listener) next() *progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current = &progress{number: l.current.number + 1, started: make(chan struct{}), ended: make(chan struct{})}
	return l.current
}

func (l *listener) last() state {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

// setStatus sets the $? that the next command sees.
func (l *listener) setStatus(status int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.status = status
}

// remainder is what came after the last label: for a shell that has exited, what its EXIT trap printed.
func (l *listener) remainder() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return bytes.Clone(l.pending)
}

func (l *listener) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending)+len(p) > maxBody {
		l.pending, l.searched, l.overflow = bytes.Clone(l.pending[max(0, len(l.pending)-len(p)-len(l.opener)):]), 0, true
	}
	for l.pending = append(l.pending, p...); ; {
		at := bytes.Index(l.pending[l.searched:], l.opener)
		if at < 0 {
			l.searched = max(0, len(l.pending)-len(l.opener))
			return len(p), nil
		}
		l.searched += at
		label, rest, whole := bytes.Cut(l.pending[l.searched+len(l.opener):], []byte{0})
		if !whole {
			return len(p), nil
		}
		body := l.pending[:l.searched]
		if l.overflow {
			body = nil
		}
		l.note(string(label), body)
		l.pending, l.searched, l.overflow = rest, 0, false
	}
}

func (l *listener) note(label string, body []byte) {
	word, rest, _ := strings.Cut(label, " ")
	number, rest, _ := strings.Cut(rest, " ")
	p := l.current
	switch {
	case word == labelDir:
		l.state.dir = rest
	case word == labelExports && body != nil && string(body) != l.state.exports:
		l.state.exports = string(body)
	case number != strconv.Itoa(p.number) || p.ended == nil || isClosed(p.ended): // an answer to a question that was asked twice
	case word == labelStarted && !isClosed(p.started):
		close(p.started)
	case word == labelBroken:
		p.broken = true
		close(p.ended)
	case word == labelStatus:
		status, rest, _ := strings.Cut(rest, " ")
		l.state.status, _ = strconv.Atoi(status)
		l.state.flags, l.state.dir, _ = strings.Cut(rest, " ")
		l.state.hooks = string(body)
		close(p.ended)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
