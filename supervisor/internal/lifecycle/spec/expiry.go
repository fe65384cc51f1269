package spec

import (
	"cmp"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Expiry holds the default deadlines, and the default action at a deadline. Zero sets none.
type Expiry struct {
	TTL, IdleTimeout, OrphanTimeout, DeleteAfter proto.Millis
	Action                                       proto.OnExpiry
}

// prepareExpiry fills in the deadlines. Default ones exist so that abandoned sandboxes go away, and
// a stop would leave the container and the volume. So they delete, unless someone has chosen otherwise:
// by naming the action, by asking for a delete after the stop, or by giving the sandbox a deadline of its own.
func prepareExpiry(s *proto.Spec, d Expiry) {
	ownDeadline := cmp.Or(s.TTL, s.IdleTimeout, s.OrphanTimeout) != 0
	s.TTL, s.IdleTimeout = cmp.Or(s.TTL, d.TTL), cmp.Or(s.IdleTimeout, d.IdleTimeout)
	s.OrphanTimeout, s.DeleteAfter = cmp.Or(s.OrphanTimeout, d.OrphanTimeout), cmp.Or(s.DeleteAfter, d.DeleteAfter)
	action := proto.ExpiryStop
	if !ownDeadline && s.DeleteAfter == 0 && cmp.Or(d.TTL, d.IdleTimeout, d.OrphanTimeout) != 0 {
		action = proto.ExpiryDelete
	}
	s.OnExpiry = cmp.Or(s.OnExpiry, d.Action, action)
}
