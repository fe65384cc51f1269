package rockapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

const (
	// ROCK forwards no privileged port.
	minPort, maxPort = 1024, 65535
	// maxCloseReason leaves room, in a close frame's 123 bytes, for the mark of a cut.
	maxCloseReason = 120
	closeTimeout   = 5 * time.Second
)

// forwardPort accepts the WebSocket whatever became of the port, as ROCK does, and tells a failure by its close code.
func (s *server) forwardPort(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	port, _ := strconv.Atoi(r.URL.Query().Get("port"))
	var tunnel *calls.Tunnel
	code, failure := websocket.ClosePolicyViolation, errors.New("the port must be from 1024 to 65535")
	if port >= minPort && port <= maxPort {
		code = websocket.CloseInternalServerErr
		tunnel, failure = clientOf(r).Sandbox(r.PathValue("id")).DialPort(ctx, uint16(port))
	}
	if failure == nil {
		defer tunnel.Close()
	}
	if errors.Is(failure, proto.CodeForbidden) || errors.Is(failure, proto.CodeUnauthorized) {
		writeEnvelope(w, nil, failure)
		return
	}
	ws, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has answered
	}
	var upstream sync.WaitGroup
	defer upstream.Wait()
	defer cancel()
	defer ws.Close()
	if failure == nil {
		upstream.Go(func() {
			defer cancel()
			sendToPort(tunnel, ws)
		})
		failure = sendToCaller(ws, tunnel)
	}
	farewell := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	if failure != nil {
		farewell = websocket.FormatCloseMessage(code, human.Cut(failure.Error(), maxCloseReason))
	}
	_ = ws.WriteControl(websocket.CloseMessage, farewell, time.Now().Add(closeTimeout)) // The caller may have left.
}

// sendToPort ends when either side does.
func sendToPort(tunnel *calls.Tunnel, ws *websocket.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		_, message, err := ws.NextReader()
		for err == nil {
			var n int
			if n, err = message.Read(buffer); n > 0 && tunnel.Send(buffer[:n]) != nil {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			return
		}
	}
}

// sendToCaller returns nil once the port has no more to send.
func sendToCaller(ws *websocket.Conn, tunnel *calls.Tunnel) error {
	for {
		data, err := tunnel.Receive()
		if errors.Is(err, io.EOF) || err == nil && len(data) == 0 {
			return nil
		}
		if err == nil {
			err = ws.WriteMessage(websocket.BinaryMessage, data)
		}
		if err != nil {
			return err
		}
	}
}
