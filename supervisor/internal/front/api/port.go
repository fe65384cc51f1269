package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
)

// forwardPort dials first, so that a port where nothing listens is an error reply.
func (s *Server) forwardPort(x *exchange) error {
	port := x.r.PathValue("port")
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return proto.CodeInvalidRequest.Errorf("cannot use %.40q as a port", port).WithHint("use a number from 1 to 65535")
	}
	if err := needUpgrade(x); err != nil {
		return err
	}
	s.record(x, x.describe(nil, port))
	return s.withAgent(x, func(ctx context.Context, agent *agentconn.Agent) error {
		socket, err := s.Guard.Dial(ctx, agent, x.request(port, nil, 0, 0))
		if err != nil {
			return err
		}
		defer socket.Close()
		if err := x.upgrade(false); err != nil {
			return err
		}
		// The call is answered by the connection, however long that lasts and however it ends.
		x.recordAnswer(http.StatusSwitchingProtocols, nil)
		if err := tunnel(x.socket, socket); err != nil {
			x.socket.abort()
		} else {
			x.socket.finish()
		}
		return nil
	})
}

func tunnel(caller *callerSocket, agent *agentconn.Socket) error {
	caller.listen(agent.Write)
	go func() {
		<-caller.gone
		agent.Close()
	}()
	for {
		kind, message, err := agent.Read(agentconn.Forever)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case kind != websocket.BinaryMessage:
			return agentconn.Malformed("a tunnel carries no text")
		}
		if err := caller.write(kind, message); err != nil {
			return err
		}
	}
}
