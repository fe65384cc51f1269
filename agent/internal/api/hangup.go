package api

import (
	"sync/atomic"
	"time"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/internal/background"
)

const hangUpCheckPeriod = 500 * time.Millisecond

// A hangUpCheck notices that a WebSocket's client has gone while the socket's only reader is
// blocked, passing on input that nobody takes. The client's close then lies behind unread data,
// so only a write can tell. The check writes a pong, which asks for no answer.
type hangUpCheck struct {
	timer   *time.Timer
	blocked atomic.Bool
}

func newHangUpCheck(socket *websocket.Conn, gone func()) *hangUpCheck {
	h := &hangUpCheck{}
	h.timer = background.AfterFunc(hangUpCheckPeriod, func() {
		switch {
		case !h.blocked.Load():
		case socket.WriteControl(websocket.PongMessage, nil, time.Time{}) != nil:
			gone()
		default:
			h.timer.Reset(hangUpCheckPeriod)
		}
	})
	h.timer.Stop()
	return h
}

// during keeps checking for as long as pass takes.
func (h *hangUpCheck) during(pass func() error) error {
	h.blocked.Store(true)
	h.timer.Reset(hangUpCheckPeriod)
	defer h.timer.Stop()
	defer h.blocked.Store(false)
	return pass()
}
