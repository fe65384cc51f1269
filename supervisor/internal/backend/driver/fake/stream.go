package fake

import (
	"errors"
	"net/http"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// serveStream runs a command over a WebSocket. It sends all output at the end, and takes no input.
func (a *agent) serveStream(r *http.Request) (reply, error) {
	return func(w http.ResponseWriter) {
		socket, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer socket.Close()
		var first proto.Control
		if socket.ReadJSON(&first) != nil || first.Start == nil {
			return
		}
		// The connection has no buffer, so the peer's messages must be read for it to go on.
		a.engine.running.Go(func() {
			for {
				if _, _, err := socket.NextReader(); err != nil {
					return
				}
			}
		})
		if refusal, ok := errors.AsType[*proto.Error](a.stream(socket, *first.Start)); ok {
			_ = socket.WriteJSON(proto.Control{Type: proto.ControlError, Error: refusal}) // The caller may have gone.
		}
	}, a.do(func() error { return nil })
}

func (a *agent) stream(socket *websocket.Conn, req proto.ExecRequest) error {
	var c *command
	var described proto.Command
	err := a.do(func() (err error) {
		if c, err = a.start(req); err == nil {
			described, described.Result = c.Command, nil
		}
		return err
	})
	if err == nil && a.engine.options.Hook(a.life, Step{Call: "exec_stream start", Sandbox: a.sandbox, Agent: true, Done: true}) != nil {
		err = errAgentGone
	}
	if err == nil {
		err = socket.WriteJSON(proto.Control{Type: proto.ControlStarted, Started: &described})
	}
	if err == nil {
		described, err = a.describe(a.life, c)
	}
	if err != nil {
		return err
	}
	result := *described.Result
	if result.Stdout != "" {
		err = socket.WriteMessage(websocket.BinaryMessage, append([]byte{byte(proto.ChannelStdout)}, result.Stdout...))
	}
	result.Stdout = ""
	return errors.Join(err, socket.WriteJSON(proto.Control{Type: proto.ControlResult, Result: &result}))
}
