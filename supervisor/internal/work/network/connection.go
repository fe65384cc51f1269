package network

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/netrule"
)

const (
	// dialTimeout is for each address, and connectTimeout for all of them.
	dialTimeout    = 10 * time.Second
	connectTimeout = 30 * time.Second
	copyBuffer     = 32 << 10
	// Past maxConnections in all, a sandbox still gets assuredConnections, so that no flood shuts out its neighbours.
	maxConnections     = 1024
	assuredConnections = 8
)

// A connection is one that the rules allowed when it was made.
type connection struct {
	destination netrule.Destination
	route       netrule.Route
	// addr is the address that is dialled, once there is one. The gateway's lock guards it.
	addr   netip.Addr
	cancel context.CancelCauseFunc
}

func (c *connection) allowedBy(rules netrule.Rules, own *ownAddresses) bool {
	route, ok := rules.Route(c.destination)
	return ok && route == c.route && (!c.addr.IsValid() || rules.Admits(route, c.addr, own.list()))
}

// connect returns an error only if the agent was not given the connection.
func (g *gateway) connect(ctx context.Context, id uint64, d netrule.Destination) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c := &connection{destination: d, cancel: cancel}
	if err := g.admit(c); err != nil {
		return err
	}
	defer g.release(c)
	server, err := g.dial(ctx, c)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer server.Close()
	socket, err := g.service.Limits.Dial(ctx, g.agent, agentconn.Request{Route: egress.RouteConnection, Param: strconv.FormatUint(id, 10)})
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	program := &socketStream{Socket: socket}
	defer program.Close()
	g.carry(ctx, cancel, d, program, server)
	return nil
}

// admit registers a connection under the lock that a change of the rules takes, so that none escapes the change.
func (g *gateway) admit(c *connection) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	var ok bool
	// For an excluded address, no further rule would help, and the refusal must not suggest one.
	if c.route, ok = g.rules.Route(c.destination); !ok && !g.rules.Exclude(c.destination.Addr) {
		return notCovered(c.destination)
	}
	if len(g.open) >= assuredConnections && g.service.connections.Load() >= maxConnections {
		return proto.CodeBusy.Errorf("the supervisor carries %d connections, which is the most", maxConnections)
	}
	if g.open == nil {
		g.open = map[*connection]struct{}{}
	}
	g.open[c] = struct{}{}
	g.service.connections.Add(1)
	return nil
}

func (g *gateway) release(c *connection) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.open, c)
	g.service.connections.Add(-1)
}

// dial connects to the very address that it has checked, so a name cannot change in between.
func (g *gateway) dial(ctx context.Context, c *connection) (stream, error) {
	if c.route.Sandbox != "" {
		return g.service.dialSandbox(ctx, c.route)
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	addresses, err := g.resolve(ctx, c.route)
	var denied error
	for _, addr := range addresses {
		if !g.choose(c, addr) {
			denied = cmp.Or(denied, error(g.notAdmitted(c.destination, addr)))
			continue
		}
		conn, failure := (&net.Dialer{Timeout: dialTimeout}).DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(addr, c.route.Port))
		if failure == nil {
			return tcpStream{conn}, nil
		}
		err = cmp.Or(err, failure)
	}
	return nil, cmp.Or(err, denied)
}

// choose reports whether the rules admit addr, which is then the connection's.
func (g *gateway) choose(c *connection, addr netip.Addr) bool {
	own := g.service.own.list()
	g.mu.Lock()
	defer g.mu.Unlock()
	admitted := g.rules.Admits(c.route, addr, own)
	if admitted {
		c.addr = addr
	}
	return admitted
}

// dialSandbox finds the sandbox by name each time, and waits briefly for one that is recovering.
func (s *Service) dialSandbox(ctx context.Context, route netrule.Route) (stream, error) {
	call, err := s.Sandboxes.Connect(ctx, route.Sandbox)
	if err != nil {
		return nil, err
	}
	socket, err := s.Limits.Dial(call.Context(), call.Agent, agentconn.Request{Route: proto.RoutePort, Param: strconv.Itoa(int(route.Port))})
	if err != nil {
		call.Close()
		return nil, err
	}
	return &socketStream{Socket: socket, closed: call.Close}, nil
}

// carry copies each direction until its sender is done, and cuts both if either fails.
func (g *gateway) carry(ctx context.Context, cut context.CancelCauseFunc, d netrule.Destination, program, server stream) {
	name, began := g.secrets().Mask(d.String()), time.Now()
	note := func(entry proto.NetworkEntry) {
		entry.Destination, entry.Verdict = name, proto.NetworkAllowed
		g.service.traffic.add(g.agent.ID, entry)
	}
	note(proto.NetworkEntry{Count: 1})
	defer func() { note(proto.NetworkEntry{Duration: proto.MillisOf(time.Since(began))}) }()
	defer context.AfterFunc(ctx, server.Abort)()

	sent := make(chan error)
	go func() {
		// A server that stops reading may still have a reply on its way, so only a failed read cuts both.
		readErr, writeErr := pump(server, program, func(n int) { note(proto.NetworkEntry{Sent: int64(n)}) })
		if readErr != nil {
			cut(readErr)
		}
		sent <- errors.Join(readErr, writeErr)
	}()
	received := errors.Join(pump(program, server, func(n int) { note(proto.NetworkEntry{Received: int64(n)}) }))
	if received != nil {
		cut(received)
	}
	if errors.Join(received, <-sent) == nil {
		program.AwaitDelivery()
		server.AwaitDelivery()
	} else if errors.Is(context.Cause(ctx), errNoLongerAllowed) {
		g.fail(d, errNoLongerAllowed)
	}
}

// pump copies until the source ends, and passes that end on.
func pump(to, from stream, count func(int)) (readErr, writeErr error) {
	buffer := make([]byte, copyBuffer)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			count(n)
			if _, err := to.Write(buffer[:n]); err != nil {
				return nil, err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil, to.CloseWrite()
		} else if err != nil {
			return err, nil
		}
	}
}
