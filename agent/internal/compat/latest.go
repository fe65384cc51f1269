package compat

import (
	"sync/atomic"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/api"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// latestReply is the last successful reply to a request with an id. SWE-ReX's client
// repeats an id when it retries. Commands are safe anyway, by their native ids; this
// covers making and closing a session, and typing into one.
type latestReply = atomic.Pointer[keptReply]

type keptReply struct {
	path, id string
	reply    any
}

// deduplicate answers a repeated request id with the reply that it got the first time.
func (s *server) deduplicate(makeReply replyFunc) api.Handler {
	return replyFunc(func(c *api.Call) (any, error) {
		id := header(c, proto.HeaderRequestID)
		if kept := s.latest.Load(); kept != nil && kept.id == id && kept.path == c.Path {
			return kept.reply, nil
		}
		reply, err := makeReply(c)
		if err == nil && id != "" {
			s.latest.Store(&keptReply{path: c.Path, id: id, reply: reply})
		}
		return reply, err
	}).handle
}
