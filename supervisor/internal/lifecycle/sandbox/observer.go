package sandbox

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
)

// An Identity names a sandbox in events, history and logs. It never changes.
type Identity = agentconn.Identity

// An Observer is told what happens to sandboxes. The calls come from the sandbox's
// loop and its prober, so all but AgentUp and Drain must return promptly. They may read the Manager.
type Observer interface {
	// Event gets each entry of a timeline, with every field but Seq filled in.
	Event(event proto.Event)
	// AgentUp is called once for each connection to an agent, when it first answers. The sandbox
	// takes no calls until it returns, so it may prepare the run, for some seconds at most.
	// [agentconn.Agent.Context] ends when the agent is gone. A pause does not end it.
	AgentUp(agent *agentconn.Agent)
	// Probed gets each answer to a probe. diskUsed is the latest measure against a soft limit, or zero.
	Probed(box Identity, health *proto.AgentHealth, diskUsed int64)
	// Drain collects what the sandbox has logged, and returns when it has or ctx ends. It is
	// called before a container is stopped or removed, and after one has ended unasked.
	// container is the driver's id for it.
	Drain(ctx context.Context, box Identity, container string)
	// Forget drops all that is kept about a deleted sandbox, at the end of its retention.
	Forget(box Identity)
}
