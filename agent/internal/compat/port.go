package compat

import (
	"strconv"
	"time"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/api"
)

const (
	lowestPort   = 1024
	closeTimeout = 5 * time.Second
)

// portForward accepts the WebSocket first, as rocklet does, and reports a failure in the close code.
func portForward(c *api.Call) error {
	port, badPort := strconv.ParseUint(string(c.HTTP.QueryArgs().Peek("port")), 10, 16)
	socket, err := c.Upgrade()
	if err != nil {
		return err
	}
	refuse := func(code int, reason string) error {
		return socket.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, reason), time.Now().Add(closeTimeout))
	}
	if badPort != nil || port < lowestPort {
		return refuse(websocket.ClosePolicyViolation, "give a port from 1024 to 65535")
	}
	if err := c.Relay(socket, uint16(port)); err != nil {
		return refuse(websocket.CloseInternalServerErr, err.Error())
	}
	return nil
}
