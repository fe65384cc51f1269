// Package network carries the connections of sandboxes that have network rules.
//
// Such a sandbox has no way out but its agent, which passes on each lookup and connection
// (package egress). The agent is not trusted: the rules are applied here, to the address that is dialled.
package network

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

// Options are what a Service is built on.
type Options struct {
	Sandboxes *sandbox.Manager
	// Engine is nil if it cannot run sandboxes with rules.
	Engine driver.Redirector
	Store  *store.Store
	Limits agentconn.Limits
	// Event adds to a sandbox's timeline.
	Event func(proto.Event)
	Log   *slog.Logger
}

// A Service serves the agents of all sandboxes with rules.
type Service struct {
	Options
	traffic *traffic
	own     ownAddresses
	// connections counts those of all sandboxes.
	connections atomic.Int64

	mu sync.Mutex
	// gateways has one for each running agent, by sandbox id. It is idle until its sandbox has rules.
	gateways map[string]*gateway
	stopped  bool
	serving  sync.WaitGroup
}

// New returns a service that has no sandbox yet.
func New(options Options) *Service {
	return &Service{Options: options, traffic: newTraffic(options.Store), gateways: map[string]*gateway{}}
}

// Run stores the network logs until ctx ends. It returns once every agent's connection has been closed.
func (s *Service) Run(ctx context.Context) error {
	for s.traffic.awaitBatch(ctx) {
		s.flush(ctx)
	}
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	s.serving.Wait()
	s.flush(context.WithoutCancel(ctx))
	return nil
}

func (s *Service) flush(ctx context.Context) {
	if err := s.traffic.flush(ctx); err != nil {
		s.Log.Error("cannot store the network log", "error", err)
	}
}

// Observing adds the service to what a Manager tells.
func (s *Service) Observing(next sandbox.Observer) sandbox.Observer { return observer{next, s} }

type observer struct {
	sandbox.Observer
	service *Service
}

// AgentUp returns once the sandbox's network is in place, so that no call and no main command comes before it.
func (o observer) AgentUp(agent *agentconn.Agent) {
	o.Observer.AgentUp(agent)
	s, g := o.service, newGateway(o.service, agent)
	s.mu.Lock()
	s.gateways[agent.ID] = g
	s.mu.Unlock()
	context.AfterFunc(agent.Context(), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.gateways[agent.ID] == g {
			delete(s.gateways, agent.ID)
		}
	})
	s.Apply(agent.Context(), agent.ID)
}

func (o observer) Event(event proto.Event) {
	o.Observer.Event(event)
	// The caller of a change may have left before it could call Apply.
	if g := o.service.gateway(event.SandboxID); g != nil && event.Type == proto.EventOperationSucceeded {
		g.refresh()
	}
}

func (o observer) Forget(box sandbox.Identity) {
	o.Observer.Forget(box)
	if err := o.service.Store.ForgetNetworkLog(context.Background(), box.ID); err != nil {
		o.service.Log.Error("cannot drop a network log", "error", err)
	}
}

func (s *Service) gateway(id string) *gateway {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gateways[id]
}

// goServe runs a gateway, unless the service has stopped.
func (s *Service) goServe(serve func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopped {
		s.serving.Go(serve)
	}
}

// Apply returns once a sandbox's stored rules are in force, and the connections that they do not allow are closed.
func (s *Service) Apply(ctx context.Context, id string) {
	if g := s.gateway(id); g != nil && g.refresh() {
		select {
		case <-g.tried:
		case <-g.agent.Context().Done():
		case <-ctx.Done():
		}
	}
}

// Describe adds to a sandbox's status how its rules are applied.
func (s *Service) Describe(box *proto.Sandbox) {
	if g := s.gateway(box.ID); g != nil && box.Spec.HasRules() {
		g.describe(box)
	}
}

// Entries returns a sandbox's network log.
func (s *Service) Entries(ctx context.Context, id string) ([]proto.NetworkEntry, error) {
	s.flush(ctx)
	return s.Store.NetworkLog(ctx, id)
}

// Metrics counts the attempts, bytes and open connections of all sandboxes.
func (s *Service) Metrics() prometheus.Gatherer {
	open := prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "bulkhead_network_connections", Help: "Connections that are carried for sandboxes with network rules."},
		func() float64 { return float64(s.connections.Load()) })
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.traffic.attempts, s.traffic.bytes, open)
	return registry
}
