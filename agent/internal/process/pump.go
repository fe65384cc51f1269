package process

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
)

const (
	// A pipe that fills a narrow read is made a wide one, which saves most wake-ups.
	narrowRead = 16 << 10
	wideRead   = 128 << 10
	widePipe   = 256 << 10
	// budgetPerWidePipe keeps wide pipes few, since the sandbox is charged for what waits in them.
	budgetPerWidePipe = 2 << 20
	// largestPipe is the most that a process with no privileges can leave in a pipe.
	largestPipe = 1 << 20
)

// A pump borrows a buffer for each read, so that a quiet one holds none.
var narrowBuffers, wideBuffers = bufferPool(narrowRead), bufferPool(wideRead)

func bufferPool(size int) *sync.Pool {
	return &sync.Pool{New: func() any { return new(make([]byte, size)) }}
}

// AllowWidePipes lets some pipes grow, given the budget for commands' input and output. Call it before any Start.
func (s *Spawner) AllowWidePipes(budget int64) {
	s.widePipes = semaphore.NewWeighted(budget / budgetPerWidePipe)
}

// A Pump copies what processes write to a pipe or terminal into a writer, until the
// last of them has closed it.
type Pump struct {
	conn syscall.RawConn
	done chan struct{}
	// widePipes, if set, counts the pumps that have widened their pipe.
	widePipes *semaphore.Weighted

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

func newPump(file *os.File, sink io.Writer, ended func(), widePipes *semaphore.Weighted) *Pump {
	conn, _ := file.SyscallConn() // fails only for a nil file
	p := &Pump{conn: conn, sink: sink, done: make(chan struct{}), widePipes: widePipes}
	go func() {
		defer close(p.done)
		defer p.giveUpWidth()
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
	pool := narrowBuffers
	if p.widened {
		pool = wideBuffers
	}
	buffer := pool.Get().(*[]byte) //nolint:errcheck // the pool holds nothing else
	defer pool.Put(buffer)
	n, err := threads.ReadNow(fd, *buffer)
	if n == narrowRead && !p.widened && p.widePipes != nil && p.widePipes.TryAcquire(1) {
		p.widened = true
		_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, widePipe) // only a matter of speed
	}
	if n > 0 {
		_, _ = p.sink.Write((*buffer)[:n]) // a failing sink must not stop the process
	}
	return n, err
}

func (p *Pump) giveUpWidth() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.widened {
		p.widePipes.Release(1)
	}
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
