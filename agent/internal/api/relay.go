package api

import (
	"github.com/fasthttp/websocket"
)

// Relay joins an open WebSocket to a port, for a client that knows no half-close:
// the end of what the server sends ends both directions.
func (s *Server) Relay(socket *websocket.Conn, port uint16) error {
	server, err := dialLoopback(s.base, port)
	if err != nil {
		return err
	}
	defer server.Close()
	raw, _ := server.SyscallConn() // fails only for a nil connection
	t := &tunnel{socket: socket, server: server, raw: raw}
	t.directionDone()
	t.carry(s.base)
	return nil
}
