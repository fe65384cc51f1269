package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// maxConnections is for each listener, so that callers of one cannot lock out those of another.
	maxConnections = 1024
	// maxRefusals bounds the connections past that limit that are being told so.
	maxRefusals = 16
	// lingerTimeout is how long a client that is still sending has to notice its reply.
	lingerTimeout = time.Second
	acceptPause   = 50 * time.Millisecond
	// narrowBuffer is the send buffer of a connection when many are open. The kernel doubles it.
	narrowBuffer = 8 << 10
)

// Access says who may call through a listener.
type Access int

const (
	// TokenRequired callers need the token. With none set, all may call but the agent's own descendants, where it can tell.
	TokenRequired Access = iota
	// Trusted listeners can only be reached by the supervisor.
	Trusted
)

// Serve answers on l until it is closed or the server shuts down.
func (s *Server) Serve(l net.Listener, access Access) error {
	return s.http.Serve(&listener{Listener: l, access: access, budget: s.budget, limit: int64(min(maxConnections, process.DescriptorLimit()/4))})
}

// A listener bounds its connections, and outlasts a shortage of descriptors or memory.
type listener struct {
	net.Listener
	access         Access
	budget         *memory.Budget
	limit          int64
	open, refusing atomic.Int64
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil, io.EOF // fasthttp takes this for a closed listener
		}
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		c, err := newConn(accepted, l)
		if err != nil {
			_ = accepted.Close()
			continue
		}
		if open := l.open.Add(1); open <= l.limit && l.budget.Connections.Take(memory.ConnectionSize) {
			c.narrow = open > l.budget.Size()/budgetPerWideConn
			// TCP shrinks its own buffers when memory is short, and needs them over a distance.
			if local, isUnix := accepted.(*net.UnixConn); isUnix && c.narrow {
				_ = local.SetWriteBuffer(narrowBuffer) // if it is closed, the first read says so
			}
			return c, nil
		}
		l.refuse(accepted, l.open.Add(-1))
	}
}

func (l *listener) refuse(c net.Conn, open int64) {
	if l.refusing.Add(1) > maxRefusals {
		l.refusing.Add(-1)
		_ = c.Close()
		return
	}
	background.Go(func() {
		defer c.Close()
		defer l.refusing.Add(-1)
		refusal := proto.CodeBusy.Errorf("cannot take another connection: the agent has %d open, which is the most that it can hold now", open).WithHint("close some, or try again")
		body, _ := json.Marshal(proto.ErrorReply{Error: refusal})
		// A client drops a reply that comes before its request.
		_ = c.SetDeadline(time.Now().Add(lingerTimeout))
		_, _ = c.Read(make([]byte, 1))
		_, _ = fmt.Fprintf(c, "HTTP/1.1 %d Too Many Requests\r\nContent-Type: application/json\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
			refusal.Code.Status(), len(body), body)
		linger(c)
	})
}

// linger reads what a client is still sending. Closing on unread data would reset the connection, and lose the reply.
func linger(c net.Conn) {
	if half, ok := c.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = c.SetReadDeadline(time.Now().Add(lingerTimeout))
		_, _ = io.Copy(io.Discard, c)
	}
}

// A conn is a client's connection. Its reads and writes never need a new thread.
type conn struct {
	net.Conn
	raw      syscall.RawConn
	listener *listener
	access   Access
	// narrow is set if it was accepted while many were open.
	narrow bool
	// mayStall is set once a client may stall the connection for as long as it likes.
	mayStall atomic.Bool
	// unread is set if the client may still be sending a body that nobody wants.
	unread atomic.Bool
	closed sync.Once

	peerChecked, peerInside bool
}

func newConn(accepted net.Conn, l *listener) (*conn, error) {
	socket, ok := accepted.(syscall.Conn)
	if !ok {
		return nil, os.ErrInvalid
	}
	raw, err := socket.SyscallConn()
	return &conn{Conn: accepted, raw: raw, listener: l, access: l.access}, err
}

func (c *conn) Read(p []byte) (int, error) { return threads.Read(c.raw, p) }

func (c *conn) Write(p []byte) (int, error) {
	if !c.mayStall.Load() {
		_ = c.SetWriteDeadline(time.Now().Add(stallTimeout)) // if it is closed, the write says so
	}
	return threads.Write(c.raw, p)
}

func (c *conn) Close() (err error) {
	c.closed.Do(func() {
		if c.unread.Load() {
			linger(c.Conn)
		}
		err = c.Conn.Close()
		c.listener.open.Add(-1)
		c.listener.budget.Connections.Return(memory.ConnectionSize)
	})
	return err
}

// fromInside reports whether a descendant of the agent made the connection. Only a unix socket can tell.
func (c *conn) fromInside(tree *process.Tree) bool {
	if _, isUnix := c.Conn.(*net.UnixConn); isUnix && !c.peerChecked {
		c.peerChecked, c.peerInside = true, true
		_ = c.raw.Control(func(fd uintptr) {
			// A peer outside the agent's PID namespace has PID 0.
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				c.peerInside = tree.Descends(int(peer.Pid))
			}
		})
	}
	return c.peerInside
}

// awaitHangUp waits until the client has gone, and reports false if it sends more or the read deadline passes first.
func (c *conn) awaitHangUp() (gone bool) {
	err := c.raw.Read(func(fd uintptr) bool {
		n, err := threads.Peek(fd)
		gone = n == 0
		return !errors.Is(err, unix.EAGAIN)
	})
	return gone && err == nil
}
