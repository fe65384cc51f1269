package process

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
)

const (
	// A pipe that fills a narrow read is made a wide one, which saves most wake-ups.
	narrowRead = 16 << 10
	wideRead   = 128 << 10
	// largestTerminal is more than the kernel buffers for a terminal.
	largestTerminal = 1 << 20
)

// A pump borrows a buffer for each read, so that a quiet one holds none.
var narrowBuffers, wideBuffers = bufferPool(narrowRead), bufferPool(wideRead)

func bufferPool(size int) *sync.Pool {
	return &sync.Pool{New: func() any { return new(make([]byte, size)) }}
}

// A Pump copies what processes write to a pipe or terminal into a writer, until the
// last of them has closed it.
type Pump struct {
	conn syscall.RawConn
	done chan struct{}
	// sizer is set for a pipe, which may be widened.
	sizer *pipeSizer

	// pause is held to keep the pump from starting another read.
	pause sync.Mutex
	// mu is held from a read to the end of its write, so bytes stay in order.
	mu      sync.Mutex
	sink    io.Writer
	widened bool
}

// NewPump starts copying from file, which must be non-blocking. The pump ends when
// file does or is closed; it then calls ended, which is the place to close file.
func NewPump(file *os.File, sink io.Writer, ended func()) *Pump {
	return newPump(file, sink, ended, nil)
}

func newPump(file *os.File, sink io.Writer, ended func(), sizer *pipeSizer) *Pump {
	conn, _ := file.SyscallConn() // fails only for a nil file
	p := &Pump{conn: conn, sink: sink, done: make(chan struct{}), sizer: sizer}
	background.Go(func() {
		defer close(p.done)
		defer p.releaseWidePipe()
		defer ended()
		for err := error(nil); err == nil; {
			if conn.Read(func(fd uintptr) bool {
				p.pause.Lock()
				p.mu.Lock()
				p.pause.Unlock()
				defer p.mu.Unlock()
				_, err = p.move(fd)
				return !errors.Is(err, unix.EAGAIN)
			}) != nil {
				return
			}
		}
	})
	return p
}

func (p *Pump) move(fd uintptr) (int, error) {
	pool := narrowBuffers
	if p.widened {
		pool = wideBuffers
	}
	buffer := pool.Get().(*[]byte) //nolint:errcheck // the pool holds nothing else
	defer pool.Put(buffer)
	n, err := threads.ReadNow(fd, *buffer)
	if n == narrowRead && !p.widened && p.sizer != nil {
		p.widened = p.sizer.widen(fd)
	}
	if n > 0 {
		_, _ = p.sink.Write((*buffer)[:n]) // a failing sink must not stop the process
	}
	return n, err
}

func (p *Pump) releaseWidePipe() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.widened {
		p.sizer.wide.Add(-1)
	}
}

// Switch gives the present writer all that was written before the call, and sends
// what comes later to next. It waits for no process, however much one still writes.
func (p *Pump) Switch(next io.Writer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.conn.Control(func(fd uintptr) { // a closed file has nothing left
		if _, err := p.move(fd); err != nil {
			return // usually nothing is left, which saves asking for the size
		}
		for left := capacity(fd); left > 0; {
			n, err := p.move(fd)
			if err != nil {
				return
			}
			left -= n
		}
	})
	p.sink = next
}

// capacity is the most that can have been waiting in a pipe or terminal.
func capacity(fd uintptr) int {
	size, err := unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0)
	if err != nil {
		return largestTerminal
	}
	return size
}

// Done is closed once the pump has ended.
func (p *Pump) Done() <-chan struct{} { return p.done }
