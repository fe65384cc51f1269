package api

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

const (
	socketBuffer = 32 << 10
	// closeTimeout is how long a socket that has sent its last message waits for the caller to close.
	// Closing first, with input unread, would have TCP throw that message away.
	closeTimeout = 2 * time.Second
	// hangUpInterval is how often a caller whose input is held up is checked for having left.
	hangUpInterval = time.Second
)

var socketBuffers sync.Pool

// A callerSocket is the WebSocket to a caller, as a [calls.Peer]. One goroutine reads it, and the handler writes.
type callerSocket struct {
	ws *websocket.Conn
	// isStream is true for a command's stream, which has control messages, and false for a tunnel.
	isStream bool
	// ctx is the request's, and cancel ends it.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// input is nil until reading starts, and is closed when it has ended.
	input chan calls.Message
}

// needUpgrade refuses a request that is no WebSocket handshake.
func (x *exchange) needUpgrade() error {
	if websocket.IsWebSocketUpgrade(x.r) {
		return nil
	}
	return proto.CodeInvalidRequest.Errorf("cannot serve %s over plain HTTP", x.route.Name).WithHint("open it as a WebSocket")
}

// upgrade answers the handshake. The handler must then finish the socket, or return an error.
func (x *exchange) upgrade(isStream bool) error {
	if err := x.needUpgrade(); err != nil {
		return err
	}
	upgrader := websocket.Upgrader{
		ReadBufferSize: socketBuffer, WriteBufferSize: socketBuffer, WriteBufferPool: &socketBuffers,
		Error: func(http.ResponseWriter, *http.Request, int, error) {}, // The handler's error becomes the reply.
	}
	ws, err := upgrader.Upgrade(x.w, x.r, http.Header{proto.HeaderRequestID: {x.client.RequestID}})
	if err != nil {
		return proto.CodeInvalidRequest.Errorf("cannot open the WebSocket: %w", err)
	}
	ws.SetReadLimit(1 + proto.MaxFrame)
	ctx, cancel := context.WithCancelCause(x.ctx)
	x.ctx, x.socket = ctx, &callerSocket{ws: ws, isStream: isStream, ctx: ctx, cancel: cancel}
	// A caller that has stopped reading must not hold up a supervisor that is stopping.
	context.AfterFunc(ctx, func() { _ = ws.NetConn().SetDeadline(time.Now().Add(closeTimeout)) })
	return nil
}

// listen starts to pass the caller's messages to Input. The request's context ends when the
// caller leaves or breaks the protocol.
func (c *callerSocket) listen() {
	c.input = make(chan calls.Message)
	go func() {
		defer close(c.input)
		defer c.cancel(calls.ErrCallerLeft)
		for {
			kind, data, err := c.ws.ReadMessage()
			if err != nil {
				return
			}
			message := calls.Message{Frame: data}
			if c.isStream {
				message, err = parseInput(kind, data)
			}
			if err != nil {
				c.cancel(err)
			} else if message.Frame != nil || message.Control != nil {
				c.deliver(message)
			}
		}
	}()
}

// deliver waits until message is taken. Meanwhile nothing is read, and the end of the connection is
// behind all the input that the caller sent, so only a write can show that it has left. An
// unasked pong is the one message that a WebSocket client must ignore.
func (c *callerSocket) deliver(message calls.Message) {
	for c.ctx.Err() == nil {
		select {
		case c.input <- message:
			return
		case <-c.ctx.Done():
		case <-time.After(hangUpInterval):
			if c.ws.WriteControl(websocket.PongMessage, nil, time.Time{}) != nil {
				c.cancel(calls.ErrCallerLeft)
			}
		}
	}
}

func (c *callerSocket) Input() <-chan calls.Message { return c.input }

func (c *callerSocket) Send(message calls.Message) (err error) {
	kind, data := websocket.BinaryMessage, message.Frame
	if message.Control != nil {
		kind = websocket.TextMessage
		if data, err = encode(message.Control); err != nil {
			return err
		}
	}
	if c.ws.WriteMessage(kind, data) != nil {
		return calls.ErrCallerLeft
	}
	return nil
}

// finish closes the socket cleanly.
func (c *callerSocket) finish() {
	if c.input == nil {
		c.listen()
	}
	_ = c.ws.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), time.Now().Add(closeTimeout))
	c.cancel(nil) // This drops further input, and sets the deadline for the caller's close.
	for range c.input {
		continue
	}
	c.abort()
}

func (c *callerSocket) abort() {
	c.cancel(nil)
	_ = c.ws.Close()
}

// fail tells the caller why, where the protocol has a way to. Otherwise it breaks the connection.
func (c *callerSocket) fail(err *proto.Error) {
	if c.isStream && c.Send(calls.Message{Control: &proto.Control{Type: proto.ControlError, Error: err}}) == nil {
		c.finish()
	} else {
		c.abort()
	}
}
