package api

import (
	"bufio"
	"net"
	"net/http"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Upgrade turns the call into a WebSocket, which is closed when the handler returns.
// Its client may stall it for as long as it stays connected, and only a read tells that it has left.
func (c *Call) Upgrade() (*websocket.Conn, error) {
	if err := c.server.admitSocket(c); err != nil {
		return nil, err
	}
	return c.upgrade()
}

// upgrade uses the library's plain upgrader. Its fasthttp one would run the socket after the
// handler has returned, outside its panic recovery and its log line.
func (c *Call) upgrade() (*websocket.Conn, error) {
	c.Context()
	c.ctx.stopWatching()
	request := &http.Request{Method: string(c.HTTP.Method()), Host: string(c.HTTP.Host()), Header: http.Header{}}
	for name, value := range c.HTTP.Request.Header.All() {
		request.Header.Add(string(name), string(value))
	}
	upgrader := websocket.Upgrader{Error: func(http.ResponseWriter, *http.Request, int, error) {}}
	socket, err := upgrader.Upgrade(handshake{c}, request, http.Header{proto.HeaderRequestID: {c.ID}})
	if err != nil {
		return nil, proto.CodeInvalidRequest.Errorf("cannot open a WebSocket: %w", err).WithHint("call this route with a WebSocket client")
	}
	c.HTTP.SetStatusCode(http.StatusSwitchingProtocols)
	return socket, nil
}

// A handshake is the part of a ResponseWriter that an upgrader needs.
type handshake struct{ call *Call }

func (handshake) Header() http.Header       { return http.Header{} }
func (handshake) Write([]byte) (int, error) { return 0, http.ErrHijacked }
func (handshake) WriteHeader(int)           {}

func (h handshake) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	c := h.call
	c.hijacked = true
	c.conn.mayStall.Store(true)
	return c.conn, bufio.NewReadWriter(bufio.NewReader(c.conn), bufio.NewWriter(c.conn)), nil
}
