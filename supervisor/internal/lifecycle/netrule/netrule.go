// Package netrule reads a sandbox's network rules, and decides what they allow. It does no I/O.
//
// A connection is decided in two steps, so that a refused name is never looked up:
//
//	route, ok := rules.Route(destination)   may this name be resolved at all?
//	rules.Admits(route, address, own)       may this address of it be dialled?
package netrule

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

// Rules are all that a sandbox may reach. Their order does not matter.
type Rules []rule

type kind int

const (
	oneHost kind = iota
	subdomains
	network
	anyPublic
	mapping
	excluded
)

type rule struct {
	kind   kind
	host   Host
	prefix netip.Prefix
	// port is zero if the rule gives none.
	port uint16
	to   Route
}

// A Route is where the supervisor takes a connection.
type Route struct {
	// Destination has only a port if Sandbox is set.
	Destination
	Sandbox string
	// Mapped is true if a rule named the route itself, which is then allowed whatever its address.
	Mapped bool
}

func (r Route) String() string {
	if r.Sandbox != "" {
		return withPort(sandboxPrefix+r.Sandbox, r.Port)
	}
	return r.Destination.String()
}

// coversPort is true of every rule for a lookup, whose port is zero.
func (r rule) coversPort(port uint16) bool {
	switch {
	case port == 0:
		return true
	case r.port != 0:
		return r.port == port
	}
	return r.kind == network || r.kind == anyPublic || r.kind == mapping || port == 80 || port == 443
}

func (r rule) covers(d Destination) bool {
	switch {
	case r.kind == excluded || !r.coversPort(d.Port):
		return false
	case r.kind == subdomains:
		return strings.HasSuffix(d.Name, "."+r.host.Name)
	case r.kind == network:
		return r.prefix.Contains(d.Addr)
	}
	return r.kind == anyPublic || r.host == d.Host
}

// Route reports whether a rule covers a destination, and where it leads. A mapping outranks other rules,
// and one of a single port outranks one of all ports.
func (rules Rules) Route(d Destination) (route Route, ok bool) {
	route.Destination = d
	for _, r := range rules {
		if !r.covers(d) {
			continue
		}
		ok = true
		if r.kind == mapping && (r.port != 0 || !route.Mapped) {
			route = r.to
			route.Port, route.Mapped = cmp.Or(route.Port, d.Port), true
		}
	}
	return route, ok
}

// ToSandboxes returns the rules that lead to another sandbox.
func (rules Rules) ToSandboxes() (found Rules) {
	for _, r := range rules {
		if r.to.Sandbox != "" {
			found = append(found, r)
		}
	}
	return found
}

// Admits reports whether a route may be dialled at one of its addresses. One that is not public, or is among
// the supervisor's own, must be named by a rule: whoever controls an allowed name chooses what it resolves to.
func (rules Rules) Admits(route Route, addr netip.Addr, own []netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	if !route.Mapped && rules.Exclude(addr) {
		return false
	}
	if route.Mapped || isPublic(addr) && !slices.Contains(own, addr) {
		return true
	}
	at := Destination{Host{Addr: addr}, route.Port}
	return slices.ContainsFunc(rules, func(r rule) bool { return r.kind != anyPublic && r.kind != mapping && r.covers(at) })
}

// Exclude reports whether a rule of the form !CIDR holds an address. Only a mapping leads there then.
func (rules Rules) Exclude(addr netip.Addr) bool {
	return slices.ContainsFunc(rules, func(r rule) bool {
		return r.kind == excluded && (r.prefix.Contains(addr) || r.prefix.Contains(behindNAT64(addr)))
	})
}
