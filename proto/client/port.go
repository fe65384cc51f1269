package client

import (
	"context"
	"io"
	"strconv"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Tunnel is a TCP connection to a port inside a sandbox.
type Tunnel struct {
	socket *socket
	unread []byte
	ended  bool
}

// DialPort connects to a port on the sandbox's loopback, whatever its network. The tunnel ends with ctx.
func (a *Agent) DialPort(ctx context.Context, port int) (*Tunnel, error) {
	socket, err := a.base.socket(ctx, request{route: proto.RoutePort, param: strconv.Itoa(port)})
	if err != nil {
		return nil, err
	}
	return &Tunnel{socket: socket}, nil
}

// Read returns io.EOF once the other end has no more to send.
func (t *Tunnel) Read(p []byte) (int, error) {
	if len(t.unread) == 0 && !t.ended {
		_, message, err := t.socket.ws.ReadMessage()
		if err != nil && !websocket.IsCloseError(err, websocket.CloseNormalClosure) {
			return 0, t.socket.explain(err)
		}
		t.unread, t.ended = message, len(message) == 0
	}
	if t.ended {
		return 0, io.EOF
	}
	n := copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

func (t *Tunnel) Write(p []byte) (int, error) { return t.socket.writeData(nil, p) }

// CloseWrite tells the other end that no more is coming, and leaves its reply to be read.
func (t *Tunnel) CloseWrite() error { return t.socket.write(websocket.BinaryMessage) }

// Close ends the connection.
func (t *Tunnel) Close() error { return t.socket.close() }
