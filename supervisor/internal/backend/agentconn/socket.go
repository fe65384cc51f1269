package agentconn

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const socketBuffer = 32 << 10

// writeBuffers has a buffer for each message, so that a quiet socket holds none.
var writeBuffers sync.Pool

// A Socket is a WebSocket to an agent. One goroutine may read while others write.
type Socket struct {
	ws      *websocket.Conn
	release func() bool
	timeout time.Duration
	message bytes.Buffer
	// writing is held for each message, since the library panics on two writes at once.
	writing sync.Mutex
}

// Dial opens a WebSocket that ends with ctx.
func (limits Limits) Dial(ctx context.Context, agent *Agent, req Request) (*Socket, error) {
	conn, err := agent.dial(ctx)
	if err != nil {
		return nil, &BrokenError{Unsent: true, Err: err}
	}
	socket := &Socket{timeout: limits.Timeout, release: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	metered := &meteredConn{Conn: conn, left: maxHeaderBytes}
	dialer := websocket.Dialer{
		NetDialContext:   func(context.Context, string, string) (net.Conn, error) { return metered, nil },
		HandshakeTimeout: limits.Timeout + req.Wait,
		ReadBufferSize:   socketBuffer,
		WriteBufferSize:  socketBuffer,
		WriteBufferPool:  &writeBuffers,
	}
	ws, resp, err := dialer.DialContext(ctx, "ws://agent"+req.target(), req.header(agent))
	if resp != nil {
		defer resp.Body.Close()
	}
	if err == nil {
		metered.left = -1
		socket.ws = ws
		ws.SetReadLimit(1 + proto.MaxFrame)
		return socket, nil
	}
	socket.release()
	_ = conn.Close()
	switch {
	case metered.left == 0:
		return nil, Malformed("its handshake is larger than %d bytes", maxHeaderBytes)
	case errors.Is(err, websocket.ErrBadHandshake):
		return nil, refusal(resp.StatusCode, resp.Body)
	case timedOut(err):
		return nil, errSlow
	}
	// Nothing is asked for until the handshake is done.
	return nil, &BrokenError{Unsent: true, Err: err}
}

// Read returns the next message, which is valid until the next Read. The agent may be silent
// for wait, and then has the usual timeout to send the whole of it. A clean close is io.EOF.
func (s *Socket) Read(wait time.Duration) (binary bool, message []byte, err error) {
	_ = s.ws.SetReadDeadline(time.Now().Add(s.timeout + min(wait, Forever))) // On a closed connection the read fails too.
	kind, r, err := s.ws.NextReader()
	if err == nil {
		_ = s.ws.SetReadDeadline(time.Now().Add(s.timeout))
		s.message.Reset()
		_, err = s.message.ReadFrom(r)
	}
	switch {
	case err == nil:
		return kind == websocket.BinaryMessage, s.message.Bytes(), nil
	case websocket.IsCloseError(err, websocket.CloseNormalClosure):
		return false, nil, io.EOF
	case errors.Is(err, websocket.ErrReadLimit):
		return false, nil, Malformed("a message is larger than %d bytes", 1+proto.MaxFrame)
	case timedOut(err):
		return false, nil, errSlow
	}
	return false, nil, &BrokenError{Err: err}
}

// Write sends one binary message. It blocks while the agent does not read.
func (s *Socket) Write(message []byte) error { return s.write(websocket.BinaryMessage, message) }

func (s *Socket) write(kind int, message []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.ws.WriteMessage(kind, message); err != nil {
		return &BrokenError{Err: err}
	}
	return nil
}

// Control sends a control message.
func (s *Socket) Control(control proto.Control) error {
	return s.write(websocket.TextMessage, encode(control))
}

// Close ends the connection.
func (s *Socket) Close() {
	s.release()
	_ = s.ws.Close()
}

func timedOut(err error) bool { return os.IsTimeout(err) || errors.Is(err, os.ErrDeadlineExceeded) }

// CheckControl checks a control message on the stream of the command with the given id.
// It leaves only the field that the type calls for, and none if the type is unknown.
func CheckControl(id string, c *proto.Control) error {
	switch {
	case c.Type == proto.ControlStarted && c.Started != nil:
		*c = proto.Control{Type: c.Type, Started: c.Started}
		return CheckCommand(id, c.Started)
	case c.Type == proto.ControlResult && c.Result != nil:
		*c = proto.Control{Type: c.Type, Result: c.Result}
		return CheckResult(id, c.Result)
	case c.Type == proto.ControlError && c.Error != nil:
		*c = proto.Control{Type: c.Type, Error: c.Error}
		return CheckError(c.Error)
	case c.Type == proto.ControlGap && c.Gap != nil:
		*c = proto.Control{Type: c.Type, Gap: c.Gap}
		return require((c.Gap.Stream == proto.Stdout || c.Gap.Stream == proto.Stderr) && c.Gap.Offset >= 0 && c.Gap.Bytes >= 0, "a gap has no stream or size")
	case c.Type == "" || c.Type == proto.ControlStarted || c.Type == proto.ControlResult || c.Type == proto.ControlError || c.Type == proto.ControlGap:
		return Malformed("a control message of type %q is empty", c.Type)
	}
	*c = proto.Control{}
	return nil
}
