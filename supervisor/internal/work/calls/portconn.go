package calls

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// DialConn is [Sandbox.DialPort] for a caller that needs a [net.Conn]. The connection has no deadlines, and ends with ctx.
func (b *Sandbox) DialConn(ctx context.Context, port uint16) (net.Conn, error) {
	tunnel, err := b.DialPort(ctx, port)
	if err != nil {
		return nil, err
	}
	return &portConn{tunnel: tunnel, port: port}, nil
}

type portConn struct {
	tunnel *Tunnel
	port   uint16
	// unread is the rest of the latest message, and failure is what follows it.
	unread  []byte
	failure error
	closing sync.Once
}

func (c *portConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 && c.failure == nil {
		if c.unread, c.failure = c.tunnel.Receive(); c.failure == nil && len(c.unread) == 0 {
			c.failure = io.EOF
		}
	}
	if len(c.unread) == 0 {
		return 0, c.failure
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *portConn) Write(p []byte) (sent int, err error) {
	for sent < len(p) {
		n := min(len(p)-sent, proto.MaxFrame)
		if err := c.tunnel.Send(p[sent : sent+n]); err != nil {
			return sent, err
		}
		sent += n
	}
	return sent, nil
}

func (c *portConn) Close() error {
	c.closing.Do(c.tunnel.Close)
	return nil
}

func (c *portConn) LocalAddr() net.Addr { return &net.TCPAddr{} }

func (c *portConn) RemoteAddr() net.Addr {
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(c.port)}
}

func (c *portConn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (c *portConn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (c *portConn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
