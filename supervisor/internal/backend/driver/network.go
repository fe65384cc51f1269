package driver

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Redirector can run sandboxes that have network rules. It creates them closed, with egress.Resolver as their name server.
type Redirector interface {
	// Isolation says what closes such a sandbox. Where that is a policy, outside is a HOST:PORT
	// that a sandbox can reach if the policy is not enforced.
	Isolation() (isolation proto.Isolation, outside string)
	// Redirect runs the agent's RedirectVerb in the network namespace of a running container, with CAP_NET_ADMIN.
	Redirect(ctx context.Context, ref Ref) error
}

// RedirectVerb is the agent's argument for sending a network namespace's connections to itself.
const RedirectVerb = "redirect"

// An OwnerChange is what has become of the container whose network a running container joined.
type OwnerChange string

// After any of these, the container that joined has only a loopback of its own.
const (
	OwnerStopped   OwnerChange = "stopped"
	OwnerRestarted OwnerChange = "restarted"
	OwnerRemoved   OwnerChange = "been removed"
)
