// Package network hands a sandbox's lookups and connections to its supervisor, which alone decides
// on them. Nothing here runs or listens until a supervisor connects to [Gateway.Serve].
package network

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// listenAddress takes both connections and queries. Its port is above those that the kernel hands out.
var listenAddress = netip.MustParseAddrPort("127.0.0.1:64953")

const probeTimeout = time.Second

// A Gateway is the sandbox's way out.
type Gateway struct {
	budget   memory.Size
	names    names
	failures failures
	// settled is closed once hello has a mode, and hello does not change after that.
	settled chan struct{}

	// starting is held while a supervisor is greeted, and guards the next two.
	starting  sync.Mutex
	listening bool
	hello     egress.Hello

	requests requests
	// carried counts the connections that the supervisor carries, or did a moment ago.
	carried atomic.Int64
}

// New returns a gateway that is not yet open.
func New(budget memory.Size) *Gateway { return &Gateway{budget: budget, settled: make(chan struct{})} }

// Settled is closed once programs can use the network.
func (g *Gateway) Settled() <-chan struct{} { return g.settled }

// Env is what a command needs in its environment to use the network.
func (g *Gateway) Env() map[string]string {
	select {
	case <-g.settled:
	default:
		return nil
	}
	if g.hello.Mode != proto.NetworkProxy {
		return nil
	}
	proxy, local := "http://"+listenAddress.String(), "localhost,127.0.0.1,::1"
	return map[string]string{"http_proxy": proxy, "https_proxy": proxy, "no_proxy": local, "HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": local}
}

// Serve speaks package egress's protocol until the supervisor leaves or ctx ends.
func (g *Gateway) Serve(ctx context.Context, socket *websocket.Conn, probe string) error {
	defer background.AfterDone(ctx, func() { _ = socket.Close() })()
	if err := g.greet(ctx, socket, probe); err != nil {
		return err
	}
	defer g.requests.detach(socket)
	for {
		var answer egress.Answer
		if socket.ReadJSON(&answer) != nil {
			if ctx.Err() == nil && g.carried.Load() > 0 {
				g.failures.add(egress.Answer{Verdict: proto.NetworkSupervisorAway, Message: "open connections were reset because the supervisor went away"})
			}
			return nil // a supervisor that leaves is no failure of this request
		}
		if r := g.requests.take(answer.ID); r != nil {
			r.end(answer)
		}
	}
}

func (g *Gateway) greet(ctx context.Context, socket *websocket.Conn, probe string) error {
	g.starting.Lock()
	defer g.starting.Unlock()
	if !g.listening {
		if err := g.listen(ctx); err != nil {
			return err
		}
		g.listening, g.hello.Escaped = true, reaches(ctx, probe)
	}
	var start egress.Start
	if err := socket.WriteJSON(g.hello); err != nil {
		return err
	}
	if err := socket.ReadJSON(&start); err != nil {
		return err
	}
	if g.hello.Mode == "" {
		if g.hello.Mode = proto.NetworkTransparent; !isRedirected() {
			g.hello.Mode, g.hello.Problem = proto.NetworkProxy, start.Problem
		}
		defer close(g.settled)
	}
	return g.requests.attach(socket, g.hello)
}

func (g *Gateway) listen(ctx context.Context) error {
	// Keep-alive probes have no use on loopback.
	config := net.ListenConfig{KeepAlive: -1}
	connections, err := config.Listen(ctx, "tcp4", listenAddress.String())
	if err != nil {
		return fmt.Errorf("cannot listen for the sandbox's connections: %w", err)
	}
	queries, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(listenAddress))
	if err != nil {
		_ = connections.Close()
		return fmt.Errorf("cannot listen for the sandbox's lookups: %w", err)
	}
	// Both loops end with the agent.
	background.Loop(func() { g.acceptConnections(connections) })
	background.Loop(func() { g.answerQueries(queries) })
	return nil
}

// reaches tries an address or, given none, the API server of the pod's cluster.
func reaches(ctx context.Context, address string) bool {
	if host := os.Getenv("KUBERNETES_SERVICE_HOST"); address == "" && host != "" {
		address = net.JoinHostPort(host, os.Getenv("KUBERNETES_SERVICE_PORT"))
	}
	if address == "" {
		return false
	}
	conn, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
