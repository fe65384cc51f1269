package api

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	socketBuffer = 32 << 10
	// linger is how long a socket that has said its last word waits for the caller to close.
	// Closing first, with input unread, would have TCP throw that word away.
	linger = 2 * time.Second
)

var socketBuffers sync.Pool

// A callerSocket is the WebSocket to a caller. One goroutine reads it, and the handler writes.
type callerSocket struct {
	ws *websocket.Conn
	// controls is true on a command stream, which can carry an error.
	controls bool
	// leave ends the request's context.
	leave context.CancelFunc
	// gone is closed when reading has ended. It is nil until reading starts.
	gone chan struct{}
}

// needUpgrade refuses a request that is no WebSocket handshake, before anything is done for it.
func needUpgrade(x *exchange) error {
	if websocket.IsWebSocketUpgrade(x.r) {
		return nil
	}
	return proto.CodeInvalidRequest.Errorf("cannot serve %s over plain HTTP", x.route.Name).WithHint("open it as a WebSocket")
}

// upgrade answers the handshake. The handler must then finish the socket, or return an error.
func (x *exchange) upgrade(controls bool) error {
	upgrader := websocket.Upgrader{
		ReadBufferSize: socketBuffer, WriteBufferSize: socketBuffer, WriteBufferPool: &socketBuffers,
		Error: func(http.ResponseWriter, *http.Request, int, error) {}, // the handler's error becomes the reply
	}
	ws, err := upgrader.Upgrade(x.w, x.r, http.Header{proto.HeaderRequestID: {x.requestID}})
	if err != nil {
		return proto.CodeInvalidRequest.Errorf("cannot open the WebSocket: %w", err)
	}
	ws.SetReadLimit(1 + proto.MaxFrame)
	ctx, leave := context.WithCancel(x.ctx())
	x.r, x.socket = x.r.WithContext(ctx), &callerSocket{ws: ws, controls: controls, leave: leave}
	// A caller that has stopped reading must not hold up a supervisor that is stopping.
	context.AfterFunc(ctx, func() { _ = ws.NetConn().SetDeadline(time.Now().Add(linger)) })
	return nil
}

// listen gives each of the caller's messages to take, until the caller leaves. Once take
// has failed, the rest are dropped. A message is valid until take returns.
func (c *callerSocket) listen(take func(kind int, message []byte) error) {
	c.gone = make(chan struct{})
	go func() {
		defer close(c.gone)
		defer c.leave()
		for taking := true; ; {
			kind, message, err := c.ws.ReadMessage()
			if err != nil {
				return
			}
			taking = taking && take(kind, message) == nil
		}
	}()
}

func (c *callerSocket) write(kind int, message []byte) error {
	if c.ws.WriteMessage(kind, message) != nil {
		return errCallerLeft
	}
	return nil
}

func (c *callerSocket) control(control proto.Control) error {
	text, err := encode(control)
	if err != nil {
		return err
	}
	return c.write(websocket.TextMessage, text)
}

// finish closes the socket cleanly.
func (c *callerSocket) finish() {
	if c.gone == nil {
		c.listen(func(int, []byte) error { return nil })
	}
	_ = c.ws.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), time.Now().Add(linger))
	select {
	case <-c.gone:
	case <-time.After(linger):
	}
	c.abort()
}

func (c *callerSocket) abort() {
	c.leave()
	_ = c.ws.Close()
}

// fail tells the caller why, where the protocol has a way to. Otherwise it breaks the connection.
func (c *callerSocket) fail(err *proto.Error) {
	if c.controls && c.control(proto.Control{Type: proto.ControlError, Error: err}) == nil {
		c.finish()
	} else {
		c.abort()
	}
}
