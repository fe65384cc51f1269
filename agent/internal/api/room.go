package api

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// MaxBody bounds a JSON request in a sandbox that has memory to spare.
	MaxBody = 8 << 20
	// bodyGrowth is about how many copies of a request there are while it is decoded.
	bodyGrowth = 4
	// transferSize is about what the buffers of one file transfer take.
	transferSize = 256 << 10
	// socketSize is about what a WebSocket holds once its client stalls, with the pipes of its command.
	socketSize = 256 << 10
	// ownSockets is how many WebSockets' worth of a sandbox the agent takes up by itself.
	ownSockets = 8
	// budgetPerWideConn keeps few the connections with a full-sized send buffer, which the sandbox is charged for.
	budgetPerWideConn = 1 << 20
	// roomPatience is how long a request waits for others to make room.
	roomPatience = 10 * time.Second
)

// A room bounds the memory that requests take, in step with the sandbox's. The agent
// is the OOM killer's last choice, but that is no help once it is the only one.
type room struct {
	maxBody int
	// bodies counts the bytes of large JSON requests that are being read, and transfers the files on their way.
	bodies, transfers *semaphore.Weighted
	// sockets counts the open WebSockets, up to maxSockets.
	sockets    *semaphore.Weighted
	maxSockets int64
	wideConns  int64
}

// newRoom takes the size of the budget for commands' input and output.
func newRoom(budget int64) room {
	together := min(2*MaxBody, budget/bodyGrowth)
	maxSockets := budget/socketSize - ownSockets
	return room{
		maxBody:    int(min(MaxBody, together)),
		bodies:     semaphore.NewWeighted(together),
		transfers:  semaphore.NewWeighted(budget / transferSize),
		sockets:    semaphore.NewWeighted(maxSockets),
		maxSockets: maxSockets,
		wideConns:  budget / budgetPerWideConn,
	}
}

func (r *room) bodyTooLarge() error {
	return proto.CodeTooLarge.Errorf("cannot take a request of more than %s in this sandbox", human.Size(int64(r.maxBody))).
		WithHint("stream large input, or write it to a file first")
}

// admitSocket holds a place for a WebSocket until the call ends. It does not wait, since a WebSocket may last for ever.
func (r *room) admitSocket(c *Call) error {
	if !r.sockets.TryAcquire(1) {
		return proto.CodeBusy.Errorf("cannot open another stream: %d are open, which is the most for this sandbox's memory", r.maxSockets).
			WithHint("end a streamed command, a terminal or a forwarded connection, or give the sandbox more memory")
	}
	c.AfterReply(func() { r.sockets.Release(1) })
	return nil
}

// await takes a share of one of the room's semaphores, and reports whether it came in good time.
func (s *Server) await(from *semaphore.Weighted, share int64) bool {
	if from.TryAcquire(share) {
		return true
	}
	waiting, cancel := context.WithTimeout(s.base, roomPatience)
	defer cancel()
	return from.Acquire(waiting, share) == nil
}

// transfer runs a handler that moves files' content, once there is room for its buffers.
func (s *Server) transfer(handler Handler) Handler {
	return func(c *Call) error {
		if !s.await(s.room.transfers, 1) {
			return proto.CodeBusy.Errorf("cannot transfer a file: as many are on their way as the sandbox's memory allows").WithHint("try again")
		}
		defer s.room.transfers.Release(1)
		return handler(c)
	}
}
