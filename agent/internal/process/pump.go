package process

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
)

const (
	pumpBuffer = 128 << 10
	// defaultPipe is a new pipe's size. One that fills is given busyPipe, which saves most wake-ups.
	defaultPipe = 64 << 10
	busyPipe    = 256 << 10
	// largestPipe is the most that a process with no privileges can leave in a pipe.
	largestPipe = 1 << 20
)

// A pump borrows a buffer for each read, so that a quiet one holds none.
var pumpBuffers = sync.Pool{New: func() any { return new([pumpBuffer]byte) }}

// A Pump copies what processes write to a pipe or terminal into a writer, until the
// last of them has closed it.
type Pump struct {
	conn syscall.RawConn
	done chan struct{}

	// mu is held from a read to the end of its write, so bytes stay in order.
	mu      sync.Mutex
	sink    io.Writer
	widened bool
}

// NewPump starts copying from file, which must be non-blocking. The pump ends when
// file does or is closed; it then calls ended, which is the place to close file.
func NewPump(file *os.File, sink io.Writer, ended func()) *Pump {
	conn, _ := file.SyscallConn() // fails only for a nil file
	p := &Pump{conn: conn, sink: sink, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		defer ended()
		for err := error(nil); err == nil; {
			if conn.Read(func(fd uintptr) bool {
				p.mu.Lock()
				defer p.mu.Unlock()
				_, err = p.move(fd)
				return !errors.Is(err, unix.EAGAIN)
			}) != nil {
				return
			}
		}
	}()
	return p
}

func (p *Pump) move(fd uintptr) (int, error) {
	buffer := pumpBuffers.Get().(*[pumpBuffer]byte) //nolint:errcheck // the pool holds nothing else
	defer pumpBuffers.Put(buffer)
	n, err := threads.ReadNow(fd, buffer[:])
	if n >= defaultPipe && !p.widened {
		p.widened = true
		_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, busyPipe) // only a matter of speed
	}
	if n > 0 {
		_, _ = p.sink.Write(buffer[:n]) // a failing sink must not stop the process
	}
	return n, err
}

// Switch gives the present writer all that was written before the call, and sends
// what comes later to next. It waits for no process, however much one still writes.
func (p *Pump) Switch(next io.Writer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.conn.Control(func(fd uintptr) { // a closed file has nothing left
		for moved := 0; moved < largestPipe; {
			n, err := p.move(fd)
			if err != nil {
				return
			}
			moved += n
		}
	})
	p.sink = next
}

// Done is closed once the pump has ended.
func (p *Pump) Done() <-chan struct{} { return p.done }
