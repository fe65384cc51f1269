package network

import (
	"fmt"
	"sync"
	"time"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// answerTimeout is longer than the supervisor takes to give up on a server.
const answerTimeout = time.Minute

// A request is a lookup or a connection that the supervisor has not yet answered.
type request struct {
	egress.Request
	// connection is nil for a lookup.
	connection *Connection
	// end is called once, unless the connection is claimed.
	end   func(egress.Answer)
	timer *time.Timer
}

func (r *request) abandon() {
	r.end(egress.Answer{Verdict: proto.NetworkSupervisorAway, Message: fmt.Sprintf("%.100s could not be reached while the supervisor was away", r.Host)})
}

// requests are those under way on the present supervisor's socket.
type requests struct {
	// sending is held for a write, and is taken before mu. Answers are taken in while a write blocks.
	sending sync.Mutex

	mu      sync.Mutex
	socket  *websocket.Conn
	lastID  uint64
	pending map[uint64]*request
}

// attach makes socket the one that requests go to, after a last message of greeting.
func (q *requests) attach(socket *websocket.Conn, hello egress.Hello) error {
	q.mu.Lock()
	old := q.socket
	q.mu.Unlock()
	if old != nil {
		_ = old.Close()
		q.detach(old)
	}
	q.sending.Lock()
	defer q.sending.Unlock()
	q.mu.Lock()
	q.socket, q.pending = socket, map[uint64]*request{}
	q.mu.Unlock()
	return socket.WriteJSON(hello)
}

func (q *requests) detach(socket *websocket.Conn) {
	q.mu.Lock()
	var abandoned map[uint64]*request
	if q.socket == socket {
		abandoned, q.socket, q.pending = q.pending, nil, nil
	}
	q.mu.Unlock()
	for _, r := range abandoned {
		r.timer.Stop()
		r.abandon()
	}
}

// send asks the supervisor, or ends the request at once if there is none.
func (q *requests) send(r *request) {
	q.sending.Lock()
	defer q.sending.Unlock()
	q.mu.Lock()
	socket := q.socket
	if socket != nil {
		q.lastID++
		r.ID, q.pending[q.lastID] = q.lastID, r
		r.timer = background.AfterFunc(answerTimeout, func() {
			if q.take(r.ID) != nil {
				r.abandon()
			}
		})
	}
	q.mu.Unlock()
	if socket == nil {
		r.abandon()
	} else if socket.WriteJSON(r.Request) != nil {
		_ = socket.Close() // its reader then ends all that is pending
	}
}

// take returns a pending request, to the one caller that may end it.
func (q *requests) take(id uint64) *request {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.pending[id]
	if r != nil {
		delete(q.pending, id)
		r.timer.Stop()
	}
	return r
}
