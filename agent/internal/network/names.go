package network

import (
	"net/netip"
	"sync"
)

// keptNames bounds the table. A program that holds an address for longer than that many other names has to look it up again.
const keptNames = 1024

// nameRange is where names get their addresses. It is set aside for benchmarks, so no real server is in it.
var nameRange = netip.MustParsePrefix("198.18.128.0/17")

// names gives each allowed name an address of its own, so that a connection shows which name it is for.
// The real address stays with the supervisor.
type names struct {
	mu     sync.Mutex
	byName map[string]netip.Addr
	byAddr map[netip.Addr]string
	// order is oldest first. An address is used again only once the whole range has been.
	order []netip.Addr
	last  netip.Addr
}

func (n *names) addressOf(name string) netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	if addr, known := n.byName[name]; known {
		return addr
	}
	if n.byName == nil {
		n.byName, n.byAddr = map[string]netip.Addr{}, map[netip.Addr]string{}
	}
	if len(n.order) == keptNames {
		delete(n.byName, n.byAddr[n.order[0]])
		delete(n.byAddr, n.order[0])
		n.order = n.order[1:]
	}
	if n.last = n.last.Next(); !nameRange.Contains(n.last) {
		n.last = nameRange.Addr().Next()
	}
	n.byName[name], n.byAddr[n.last], n.order = n.last, name, append(n.order, n.last)
	return n.last
}

// hostAt is the name that was given an address, or else the address itself.
func (n *names) hostAt(addr netip.Addr) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if name, known := n.byAddr[addr]; known {
		return name
	}
	return addr.String()
}
