package network

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/netrule"
)

const (
	lookupTimeout = 10 * time.Second
	// remembered is how long addresses are used again, so that a connection does not repeat the lookup just before it.
	remembered   = 5 * time.Second
	maxResolved  = 64
	maxAddresses = 8
)

type resolution struct {
	addresses []netip.Addr
	at        time.Time
}

func (g *gateway) resolve(ctx context.Context, route netrule.Route) ([]netip.Addr, error) {
	if route.Addr.IsValid() {
		return []netip.Addr{route.Addr}, nil
	}
	name := route.Name
	// The final dot keeps the host's search domains from turning an allowed name into another.
	if !route.Mapped && strings.Contains(name, ".") {
		name += "."
	}
	g.mu.Lock()
	known := g.resolved[name]
	g.mu.Unlock()
	if time.Since(known.at) < remembered {
		return known.addresses, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	if err != nil {
		return nil, err
	}
	addresses = addresses[:min(len(addresses), maxAddresses)]
	for i, addr := range addresses {
		addresses[i] = addr.Unmap().WithZone("")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.resolved == nil || len(g.resolved) == maxResolved {
		g.resolved = map[string]resolution{}
	}
	g.resolved[name] = resolution{addresses, time.Now()}
	return addresses, nil
}

// ownAddresses are those of the supervisor's host. A public one would let a sandbox reach the host's ports from behind its firewall.
type ownAddresses struct {
	mu sync.Mutex
	resolution
}

func (o *ownAddresses) list() []netip.Addr {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.at) < remembered {
		return o.addresses
	}
	found, err := net.InterfaceAddrs()
	if err != nil {
		return o.addresses
	}
	o.resolution = resolution{at: time.Now()}
	for _, address := range found {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			o.addresses = append(o.addresses, prefix.Addr())
		}
	}
	return o.addresses
}
