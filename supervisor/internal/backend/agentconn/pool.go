package agentconn

import (
	"bufio"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxIdleConnections = 64
	// idleTimeout outlasts the time between two probes of an idle sandbox, since a new connection costs more than a probe.
	idleTimeout = 2 * time.Minute
	// replyBuffer holds a short result whole. A larger read passes it by.
	replyBuffer = 2 << 10
)

// A connection carries one call at a time.
type connection struct {
	meteredConn
	replies   *bufio.Reader
	idleSince time.Time
}

func newConnection(conn net.Conn) *connection {
	c := &connection{meteredConn: meteredConn{Conn: conn}}
	c.replies = bufio.NewReaderSize(&c.meteredConn, replyBuffer)
	return c
}

// quiet reports whether the agent has neither closed an idle connection nor sent anything on it.
// It must be asked, because TCP accepts a write to a peer that has gone. A pipe refuses the write itself.
func (c *connection) quiet() (quiet bool) {
	socket, isSocket := c.Conn.(syscall.Conn)
	if !isSocket {
		return true
	}
	raw, err := socket.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		_, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		quiet = errors.Is(err, unix.EAGAIN)
	}) == nil && quiet
}

// A meteredConn bounds the headers of a reply, which the libraries would read without end.
type meteredConn struct {
	net.Conn
	// left is negative once there is no bound.
	left int
}

func (c *meteredConn) Read(p []byte) (int, error) {
	if c.left < 0 {
		return c.Conn.Read(p)
	}
	if c.left == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	n, err := c.Conn.Read(p[:min(len(p), c.left)])
	c.left -= n
	return n, err
}

// A pool holds the idle connections to one agent. It stands in for [net/http.Transport], which keeps two
// goroutines for each connection. They are a third of what an idle sandbox holds, and two more handovers in each call.
type pool struct {
	mu sync.Mutex
	// idle has the one that was used last at its end.
	idle   []*connection
	closed bool
}

// take returns nil if no connection is fit to use.
func (p *pool) take() *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && time.Since(p.idle[0].idleSince) > idleTimeout {
		_ = p.remove(0).Close()
	}
	for len(p.idle) > 0 {
		c := p.remove(len(p.idle) - 1)
		if c.quiet() {
			return c
		}
		_ = c.Close()
	}
	return nil
}

func (p *pool) remove(i int) *connection {
	c := p.idle[i]
	p.idle = slices.Delete(p.idle, i, i+1)
	return c
}

func (p *pool) put(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) == maxIdleConnections {
		_ = c.Close()
		return
	}
	c.idleSince = time.Now()
	p.idle = append(p.idle, c)
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		_ = c.Close()
	}
	p.idle, p.closed = nil, true
}
