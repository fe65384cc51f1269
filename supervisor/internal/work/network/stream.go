package network

import (
	"io"
	"net"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
)

// A stream is one side of a connection.
type stream interface {
	io.ReadWriteCloser
	CloseWrite() error
	// Abort closes it in a way that the other end does not take for a clean end.
	Abort()
	// AwaitDelivery returns once a Close would lose nothing that was written. Both directions must have ended.
	AwaitDelivery()
}

type tcpStream struct{ *net.TCPConn }

func (s tcpStream) Abort() {
	_ = s.SetLinger(0)
	_ = s.Close()
}

// AwaitDelivery leaves that to the kernel.
func (tcpStream) AwaitDelivery() {}

// A socketStream is a connection on an agent's WebSocket, where an empty message ends a direction.
type socketStream struct {
	*agentconn.Socket
	unread []byte
	closed func()
}

func (s *socketStream) Read(p []byte) (n int, err error) {
	if len(s.unread) == 0 {
		if _, s.unread, err = s.Socket.Read(agentconn.Forever); err != nil {
			return 0, err
		}
		if len(s.unread) == 0 {
			return 0, io.EOF
		}
	}
	n = copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *socketStream) Write(p []byte) (int, error) {
	return len(p), s.Socket.Write(p)
}

func (s *socketStream) CloseWrite() error { return s.Socket.Write(nil) }

func (s *socketStream) Close() error {
	if s.Socket.Close(); s.closed != nil {
		s.closed()
	}
	return nil
}

func (s *socketStream) Abort() { s.Socket.Close() }

// AwaitDelivery waits for the agent's close, which it sends once it has passed everything on.
func (s *socketStream) AwaitDelivery() { _, _, _ = s.Socket.Read(agentconn.Forever) }
