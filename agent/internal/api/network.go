package api

import (
	"strconv"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// maxNetworkMessage is far above any message of a supervisor's.
const maxNetworkMessage = 8 << 10

// controlNetwork is how the supervisor is asked for lookups and connections. It takes no memory
// from the budget, because streams that fill the budget must not cut the sandbox off.
func (s *Server) controlNetwork(c *Call) error {
	probe := string(c.HTTP.QueryArgs().Peek(egress.ProbeParam))
	socket, err := c.upgrade()
	if err != nil {
		return err
	}
	socket.SetReadLimit(maxNetworkMessage)
	return s.Network.Serve(s.base, socket, probe)
}

// carryConnection joins a WebSocket to a program's connection that the supervisor has allowed.
func (s *Server) carryConnection(c *Call) error {
	id, err := strconv.ParseUint(c.Param, 10, 64)
	if err != nil {
		return proto.CodeInvalidRequest.Errorf("cannot read %.40q as the id of a connection", c.Param)
	}
	socket, err := c.Upgrade()
	if err != nil {
		return err
	}
	connection, err := s.Network.Claim(id)
	if err != nil {
		return err
	}
	defer connection.Close()
	// The network log has these, and a busy sandbox makes thousands.
	c.unlogged = true
	if len(connection.Unsent) > 0 {
		if err := socket.WriteMessage(websocket.BinaryMessage, connection.Unsent); err != nil {
			return err
		}
	}
	t := newTunnel(socket, connection.TCP)
	t.resetIfCut.Store(true)
	t.carry(s.base)
	return nil
}
