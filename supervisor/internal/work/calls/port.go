package calls

import (
	"context"
	"strconv"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

// A Tunnel is a TCP connection to a port inside a sandbox. One goroutine may send while another receives.
// In either direction, an empty message says that no more will follow.
type Tunnel struct {
	socket *agentconn.Socket
	conn   *sandbox.Call
}

// DialPort connects to a port on the sandbox's loopback. The tunnel ends with ctx, and must be closed.
// History has the call as answered once it has connected.
func (b *Sandbox) DialPort(ctx context.Context, port uint16) (*Tunnel, error) {
	return do(ctx, b, request{route: proto.RoutePort, param: strconv.Itoa(int(port))}, func(c *call) (t *Tunnel, err error) {
		t, c.private = new(Tunnel), true
		t.conn, err = c.connect(ctx, func(ctx context.Context, agent *agentconn.Agent) (err error) {
			t.socket, err = b.limits.Dial(ctx, agent, c.forAgent(0, 0))
			return err
		})
		return t, err
	})
}

// Receive returns the next bytes, which are valid until the next Receive. It returns io.EOF once the connection is closed.
func (t *Tunnel) Receive() ([]byte, error) {
	binary, data, err := t.socket.Read(agentconn.Forever)
	if err == nil && !binary {
		return nil, agentconn.Malformed("a tunnel carries no text")
	}
	return data, err
}

// Send writes at most [proto.MaxFrame] bytes. It blocks while the other end does not read.
func (t *Tunnel) Send(data []byte) error { return t.socket.Write(data) }

// Close ends the connection.
func (t *Tunnel) Close() {
	t.socket.Close()
	t.conn.Close()
}
