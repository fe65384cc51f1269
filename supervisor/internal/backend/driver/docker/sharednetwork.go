package docker

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// containerNetwork starts the network of a container that joins another's. The engine ties it to the
// namespace of that container's present run, and says nothing when the run ends.
const containerNetwork = "container:"

// networkGuests are the sandboxes that run in another container's network, each with that container's id.
type networkGuests struct {
	mu     sync.Mutex
	owners map[string]string
}

// note takes an empty owner for a sandbox that is no guest.
func (g *networkGuests) note(sandbox, owner string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.owners == nil {
		g.owners = map[string]string{}
	}
	if g.owners[sandbox] = owner; owner == "" {
		delete(g.owners, sandbox)
	}
}

func (g *networkGuests) of(owner string) (sandboxes []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for sandbox, id := range g.owners {
		if id == owner {
			sandboxes = append(sandboxes, sandbox)
		}
	}
	return sandboxes
}

// checkSharedNetwork returns c, or a copy that says how it has lost the network that it joined.
func (d *Driver) checkSharedNetwork(ctx context.Context, c *driver.Container) (*driver.Container, error) {
	if !strings.HasPrefix(c.Settings.Spec.Network, containerNetwork) || !c.ParkedAt.IsZero() {
		return c, nil
	}
	if c.State != driver.Running {
		d.guests.note(c.Sandbox, "")
		return c, nil
	}
	own, err := d.inspect(ctx, c.ID)
	if err != nil {
		return c, err
	}
	ownerID := own.HostConfig.NetworkMode.ConnectedContainer()
	d.guests.note(c.Sandbox, ownerID)
	checked := *c
	switch owner, err := d.inspect(ctx, ownerID); {
	case errors.Is(err, proto.CodeSandboxMissing):
		checked.NetworkOwner = driver.OwnerRemoved
	case err != nil:
		return c, err
	case !owner.State.Running:
		checked.NetworkOwner = driver.OwnerStopped
	case timeOf(owner.State.StartedAt).After(c.StartedAt):
		checked.NetworkOwner = driver.OwnerRestarted
	}
	return &checked, nil
}
