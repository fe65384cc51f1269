package api

import (
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// MaxBody bounds a JSON request in a sandbox that has memory to spare.
	MaxBody = 8 << 20
	// bodyGrowth is about how many copies of a request there are while it is decoded.
	bodyGrowth = 4
	// budgetPerWideConn keeps few the connections with full-sized buffers, which the sandbox is charged for.
	budgetPerWideConn = 1 << 20
	// memoryWait is how long a request waits for memory in a queue that does not move.
	memoryWait = 10 * time.Second
)

// maxBody is the size of the largest JSON request.
func (s *Server) maxBody() int { return int(min(MaxBody, s.budget.Requests.Limit()/bodyGrowth)) }

func bodyTooLarge(limit int) error {
	return proto.CodeTooLarge.Errorf("cannot take a request of more than %s in this sandbox", human.Size(int64(limit))).
		WithHint("stream large input, or write it to a file first")
}

// admitSocket holds memory for a WebSocket until the call ends. It does not wait, since a WebSocket may last for ever.
func (s *Server) admitSocket(c *Call) error {
	sockets := s.budget.Sockets
	if !sockets.Take(memory.SocketSize) {
		return proto.CodeBusy.Errorf("cannot open another stream: %d are open, which is the most that this sandbox has memory for", sockets.Used()/memory.SocketSize).
			WithHint("end a streamed command, a terminal or a forwarded connection, or give the sandbox more memory")
	}
	c.AfterReply(func() { sockets.Return(memory.SocketSize) })
	return nil
}

// awaitMemory takes n bytes of a share, and reports whether they came in good time.
func (c *Call) awaitMemory(share *memory.Share, n int64) bool {
	return share.Await(c.server.base, n, memoryWait) == nil
}

// transfer runs a handler that moves files' content, once there is memory for its buffers.
func (s *Server) transfer(handler Handler) Handler {
	return func(c *Call) error {
		if !c.awaitMemory(s.budget.Transfers, memory.TransferSize) {
			return proto.CodeBusy.Errorf("cannot transfer a file: as many are on their way as the sandbox's memory allows").WithHint("try again")
		}
		defer s.budget.Transfers.Return(memory.TransferSize)
		return handler(c)
	}
}
