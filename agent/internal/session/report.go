package session

import (
	"bytes"
	"strconv"
	"strings"
	"sync"
)

// A shell reports on its socket with labels: NUL, the script's tag, one of these
// words, the number of a command, perhaps more, and NUL. What stands before a label
// is its body, or is something that the shell printed for itself, such as a prompt.
const (
	labelStarted = "started"
	labelEnded   = "ended"
	// labelStatus has $?, $- and $PWD. Its body is shell text that restores the hooks that the report removed.
	labelStatus = "status"
	labelDir    = "dir"
	// labelExports has the exported variables as its body.
	labelExports = "exports"
	// labelBroken says that the shell has lost the descriptors that commands need.
	labelBroken = "broken"
)

// maxBody is twice the environment that Linux lets a program start with.
const maxBody = 4 << 20

// A state is what a shell last reported about itself.
type state struct {
	status int
	flags  string
	hooks  string
	dir    string
	// exports is shell text that sets the exported variables.
	exports string
	// stale is true from the start of a command until the shell has reported its directory and exports again.
	stale bool
}

// progress is how far one command has come.
type progress struct {
	number int
	// started is closed when the shell starts the command, and ended when it has finished it.
	started, ended chan struct{}
	// notRun says why the shell did not run the command, if so. It is set before ended is closed.
	notRun string
}

const (
	notRunBroken = "an earlier one had closed descriptors that it needs"
	notRunLost   = "something else had read the shell's input"
)

// A reportReader parses what a shell sends on its socket, which is written to it.
type reportReader struct {
	labelPrefix []byte

	mu      sync.Mutex
	pending []byte
	// searched is how much of pending is known to start no label.
	searched int
	overflow bool
	state    state
	current  *progress
}

func newReportReader(tag string) *reportReader {
	return &reportReader{labelPrefix: []byte("\x00" + tag + " "), current: &progress{}}
}

// next begins to follow a new command.
func (r *reportReader) next() *progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current = &progress{number: r.current.number + 1, started: make(chan struct{}), ended: make(chan struct{})}
	return r.current
}

func (r *reportReader) last() state {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

// setStatus sets the $? that the next command sees.
func (r *reportReader) setStatus(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state.status = status
}

// remainder returns what came after the last label. For a shell that has exited, that is what its EXIT trap printed.
func (r *reportReader) remainder() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return bytes.Clone(r.pending)
}

func (r *reportReader) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.pending)+len(p) > maxBody {
		r.pending, r.searched, r.overflow = bytes.Clone(r.pending[max(0, len(r.pending)-len(p)-len(r.labelPrefix)):]), 0, true
	}
	for r.pending = append(r.pending, p...); ; {
		at := bytes.Index(r.pending[r.searched:], r.labelPrefix)
		if at < 0 {
			r.searched = max(0, len(r.pending)-len(r.labelPrefix))
			return len(p), nil
		}
		r.searched += at
		label, rest, whole := bytes.Cut(r.pending[r.searched+len(r.labelPrefix):], []byte{0})
		if !whole {
			return len(p), nil
		}
		body := r.pending[:r.searched]
		if r.overflow {
			body = nil
		}
		r.apply(string(label), body)
		r.pending, r.searched, r.overflow = rest, 0, false
	}
}

func (r *reportReader) apply(label string, body []byte) {
	word, rest, _ := strings.Cut(label, " ")
	number, rest, _ := strings.Cut(rest, " ")
	p := r.current
	switch {
	case word == labelDir:
		r.state.dir = rest
	case word == labelExports && body != nil:
		if r.state.stale = false; string(body) != r.state.exports {
			r.state.exports = string(body)
		}
	case number != strconv.Itoa(p.number) || p.ended == nil || isClosed(p.ended): // a second report about a command that was polled
	case word == labelStarted && !isClosed(p.started):
		r.state.stale = true
		close(p.started)
	case word == labelBroken:
		p.notRun = notRunBroken
		close(p.ended)
	case word == labelStatus:
		status, rest, _ := strings.Cut(rest, " ")
		r.state.status, _ = strconv.Atoi(status)
		r.state.flags, r.state.dir, _ = strings.Cut(rest, " ")
		r.state.hooks = string(body)
		// Ctrl-C rightly drops a line. Any other status would be that of something else.
		if !isClosed(p.started) && r.state.status != statusInterrupted {
			p.notRun = notRunLost
		}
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
