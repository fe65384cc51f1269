package api

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// dialTimeout is for a server whose backlog is full. Anything else on loopback answers at once.
	dialTimeout = 10 * time.Second
	// tunnelPiece is small, since a browser holds many tunnels open and each keeps two.
	tunnelPiece = 16 << 10
)

// forwardPort joins a WebSocket to a TCP port on the sandbox's loopback.
func (s *Server) forwardPort(c *Call) error {
	port, err := strconv.ParseUint(c.Param, 10, 16)
	if err != nil || port == 0 {
		return proto.CodeInvalidRequest.Errorf("cannot read %.40q as a port", c.Param).WithHint("give a number from 1 to 65535")
	}
	server, err := dialLoopback(s.base, uint16(port))
	if err != nil {
		return err
	}
	defer server.Close()
	socket, err := c.Upgrade()
	if err != nil {
		return err
	}
	newTunnel(socket, server).carry(s.base)
	return nil
}

// Relay joins an open WebSocket to a port, for a client that knows no half-close:
// the end of what the server sends ends both directions.
func (c *Call) Relay(socket *websocket.Conn, port uint16) error {
	server, err := dialLoopback(c.server.base, port)
	if err != nil {
		return err
	}
	defer server.Close()
	t := newTunnel(socket, server)
	t.directionDone()
	t.carry(c.server.base)
	return nil
}

// dialLoopback tries both addresses, since a server that listens on "localhost" may have either.
func dialLoopback(ctx context.Context, port uint16) (*net.TCPConn, error) {
	var first error
	for _, address := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		conn, err := dial(ctx, netip.AddrPortFrom(address, port))
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	if errno, ok := errors.AsType[syscall.Errno](first); ok {
		first = errno
	}
	return nil, proto.CodePortUnreachable.Errorf("cannot reach port %d in the sandbox: %w", port, first).
		WithHint("start the server first, listening on localhost or on all addresses")
}

// dial makes its socket under the lock for that, and waits for the server without it.
func dial(ctx context.Context, address netip.AddrPort) (*net.TCPConn, error) {
	threads.Brief.Lock()
	made := sync.OnceFunc(threads.Brief.Unlock)
	defer made()
	dialer := net.Dialer{Timeout: dialTimeout, Control: func(string, string, syscall.RawConn) error { made(); return nil }}
	return dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, address)
}

// A tunnel carries each direction until its sender is done. An empty message says so.
type tunnel struct {
	socket *websocket.Conn
	server *net.TCPConn
	raw    syscall.RawConn
	// ends counts the directions that are done.
	ends atomic.Int32
	// resetIfCut is set until the client has ended its direction, if the server must not take a cut for that end.
	resetIfCut atomic.Bool
}

func newTunnel(socket *websocket.Conn, server *net.TCPConn) *tunnel {
	raw, _ := server.SyscallConn() // fails only for a nil connection
	return &tunnel{socket: socket, server: server, raw: raw}
}

// carry returns once both directions are done, either side has gone or ctx has ended.
func (t *tunnel) carry(ctx context.Context) {
	defer background.AfterDone(ctx, t.abort)()
	answered := make(chan struct{})
	background.Go(func() {
		defer close(answered)
		t.fromServer()
	})
	if t.toServer() != nil {
		t.abort()
	}
	<-answered
}

// abort ends both directions, in a way that neither side takes for a clean end.
func (t *tunnel) abort() {
	if t.resetIfCut.Load() {
		_ = t.server.SetLinger(0)
	}
	_ = t.server.Close()
	_ = t.socket.Close()
}

func (t *tunnel) directionDone() {
	if t.ends.Add(1) == 2 {
		deadline := time.Now().Add(closeTimeout)
		// The reads that follow tell if the client has gone.
		_ = t.socket.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), deadline)
		_ = t.socket.NetConn().SetReadDeadline(deadline)
	}
}

func (t *tunnel) fromServer() {
	buffer := make([]byte, tunnelPiece)
	for {
		n, err := threads.Read(t.raw, buffer)
		if err != nil && !errors.Is(err, io.EOF) || t.socket.WriteMessage(websocket.BinaryMessage, buffer[:n]) != nil {
			t.abort()
			return
		}
		if n == 0 {
			t.directionDone()
			return
		}
	}
}

// toServer returns an error once the client has gone, and nil if the server stops
// reading first, since what that has sent is still to be passed on.
func (t *tunnel) toServer() error {
	buffer, hangUp := make([]byte, tunnelPiece), newHangUpCheck(t.socket, t.abort)
	for ended := false; ; {
		_, message, err := t.socket.NextReader()
		if err != nil {
			return err
		}
		var n int64
		err = hangUp.during(func() (err error) {
			n, err = io.CopyBuffer(t, message, buffer)
			return err
		})
		if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
			return nil
		} else if err != nil {
			return err
		}
		if n == 0 && !ended {
			ended = true
			t.resetIfCut.Store(false)
			_ = t.server.CloseWrite() // it has gone
			t.directionDone()
		}
	}
}

// Write writes to the server.
func (t *tunnel) Write(p []byte) (int, error) { return threads.Write(t.raw, p) }
