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
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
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
	var tunnel *client.Tunnel
	code, failure := websocket.ClosePolicyViolation, errors.New("the port must be from 1024 to 65535")
	if port >= minPort && port <= maxPort {
		code = websocket.CloseInternalServerErr
		tunnel, failure = s.native.Connect(r).Sandbox(r.PathValue("id")).DialPort(ctx, port)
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
			copyMessages(tunnel, ws)
		})
		_, failure = io.Copy(messageWriter{ws}, tunnel)
	}
	farewell := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	if failure != nil {
		farewell = websocket.FormatCloseMessage(code, human.Cut(failure.Error(), maxCloseReason))
	}
	_ = ws.WriteControl(websocket.CloseMessage, farewell, time.Now().Add(closeTimeout)) // the caller may have left
}

// copyMessages ends when either side does.
func copyMessages(w io.Writer, ws *websocket.Conn) {
	for {
		_, message, err := ws.NextReader()
		if err != nil {
			return
		}
		if _, err := io.Copy(w, message); err != nil {
			return
		}
	}
}

type messageWriter struct{ ws *websocket.Conn }

func (w messageWriter) Write(p []byte) (int, error) {
	if err := w.ws.WriteMessage(websocket.BinaryMessage, p); err != nil {
		return 0, err
	}
	return len(p), nil
}
