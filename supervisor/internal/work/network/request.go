package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/secret"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/netrule"
)

// maxAnnounced bounds the events of a sandbox that tries one destination after another. Its network log has the rest.
const maxAnnounced = 10

// A denial is the rules' refusal of a destination.
type denial struct {
	reason string
	// rule would allow it. It is empty where none should be suggested.
	rule string
}

func (d *denial) Error() string { return d.reason }

var errNoLongerAllowed = &denial{reason: "the rules were changed while it was open"}

func notCovered(d netrule.Destination) *denial {
	return &denial{reason: "no rule allows it", rule: suggest(d)}
}

func (g *gateway) notAdmitted(d netrule.Destination, addr netip.Addr) *denial {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.rules.Exclude(addr) {
		return &denial{reason: fmt.Sprintf("a rule excludes %s", addr)}
	}
	return &denial{
		reason: fmt.Sprintf("%s is not a public address, and no rule names it", addr),
		rule:   suggest(netrule.Destination{Host: netrule.Host{Addr: addr}, Port: d.Port}),
	}
}

// suggest never proposes a link-local address, which is where clouds hand out their credentials.
func suggest(d netrule.Destination) string {
	if d.Addr.IsLinkLocalUnicast() || staleAddresses.Contains(d.Addr) {
		return ""
	}
	return d.String()
}

// staleAddresses are those that an agent gives to names. One that arrives here has been forgotten by the agent.
var staleAddresses = netip.MustParsePrefix("198.18.0.0/15")

// handle decides on one request, and returns when its connection has ended. One that was carried needs no answer.
func (g *gateway) handle(ctx context.Context, request egress.Request) (answer egress.Answer, due bool) {
	host, err := netrule.ParseHost(request.Host)
	d := netrule.Destination{Host: host, Port: request.Port}
	switch {
	case err != nil:
		d.Name = human.Cut(human.Escape(request.Host), 100)
		err = &denial{reason: "it is neither a name nor an address"}
	case d.Port == 0:
		if err = g.lookUp(ctx, d); err == nil {
			return egress.Answer{Verdict: proto.NetworkAllowed}, true
		}
	default:
		if err = g.connect(ctx, request.ID, d); err == nil {
			return answer, false
		}
	}
	return g.fail(d, err), true
}

// lookUp asks the resolver only about a name that a rule allows, since a query can itself carry data out.
func (g *gateway) lookUp(ctx context.Context, d netrule.Destination) error {
	g.mu.Lock()
	route, ok := g.rules.Route(d)
	g.mu.Unlock()
	if !ok {
		return notCovered(d)
	}
	if route.Mapped {
		return nil
	}
	_, err := g.resolve(ctx, route)
	return err
}

// fail records why a destination was not reached, and words it for the commands that are running.
func (g *gateway) fail(d netrule.Destination, err error) egress.Answer {
	secrets := g.secrets()
	entry := proto.NetworkEntry{Destination: secrets.Mask(d.String()), Verdict: proto.NetworkUnreachable, Reason: err.Error(), Count: 1}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		entry.Reason = errno.Error()
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		// The whole error would show the sandbox the host's name server.
		if entry.Reason = "its name could not be resolved"; lookup.IsNotFound {
			entry.Verdict, entry.Reason = proto.NetworkUnknownHost, "there is no such name"
		}
	}
	if errors.Is(err, proto.CodeBusy) {
		entry.Verdict = proto.NetworkBusy
	}
	entry.Reason = human.Cut(entry.Reason, maxProblem)
	message := fmt.Sprintf("%s could not be reached (%s)", entry.Destination, entry.Reason)
	if denied, ok := errors.AsType[*denial](err); ok {
		if entry.Verdict = proto.NetworkDenied; entry.Destination == d.String() {
			entry.Rule = denied.rule
		}
		message = fmt.Sprintf("the network rules refused %s (%s)", entry.Destination, entry.Reason)
		g.announce(entry, message)
	}
	g.service.traffic.add(g.agent.ID, entry)
	return egress.Answer{Verdict: entry.Verdict, Message: message}
}

// secrets are the sandbox's environment values as a name would hold them, since a name is one way to send a secret out.
func (g *gateway) secrets() secret.Set {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.inNames
}

func (g *gateway) announce(entry proto.NetworkEntry, message string) {
	g.mu.Lock()
	first := len(g.announced) < maxAnnounced && !slices.Contains(g.announced, entry.Destination)
	if first {
		g.announced = append(g.announced, entry.Destination)
	}
	g.mu.Unlock()
	if first {
		now := time.Now().UTC()
		entry.First, entry.Last = now, now
		g.service.Event(proto.Event{
			Time: now, Type: proto.EventNetworkDenied, Sandbox: g.agent.Name, SandboxID: g.agent.ID, RunID: g.agent.RunID, Message: message, Network: &entry,
		})
	}
}
