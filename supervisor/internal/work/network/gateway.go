package network

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/secret"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/netrule"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

const (
	// Past this rate a sandbox's requests wait, so that its flood takes little of the supervisor's time.
	requestsPerSecond = 1000
	requestBurst      = 2000
	redirectTimeout   = time.Minute
	reconnectDelay    = time.Second
	maxProblem        = 300
)

// A gateway serves one run of one sandbox's agent.
type gateway struct {
	service *Service
	agent   *agentconn.Agent
	start   sync.Once
	// tried is closed once the first greeting has worked or failed.
	tried chan struct{}

	mu      sync.Mutex
	allow   []string
	rules   netrule.Rules
	inNames secret.Set
	// open holds the connections that are being dialled or carried.
	open map[*connection]struct{}
	// announced holds the denied destinations that have had an event under these rules.
	announced []string
	resolved  map[string]resolution
	hello     egress.Hello
	// failure is why the agent is not being served.
	failure error
}

func newGateway(s *Service, agent *agentconn.Agent) *gateway {
	return &gateway{service: s, agent: agent, tried: make(chan struct{})}
}

// refresh takes in the sandbox's stored rules, and reports whether it has any.
func (g *gateway) refresh() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	spec, err := g.service.Sandboxes.Spec(g.agent.ID)
	if err != nil || !spec.HasRules() || g.service.Engine == nil {
		return false
	}
	if !slices.Equal(spec.Allow, g.allow) {
		// Rules were checked when they were given. Any that were damaged since allow nothing.
		g.rules, _ = netrule.Parse(spec.Allow)
		g.allow, g.announced = spec.Allow, nil
		for c := range g.open {
			if !c.allowedBy(g.rules, &g.service.own) {
				c.cancel(errNoLongerAllowed)
			}
		}
	}
	g.start.Do(func() {
		for _, value := range secret.Values(spec.Env) {
			// A value that is itself an allowed host, such as a mirror's name, is no secret.
			if value = strings.ToLower(value); !slices.Contains(spec.Allow, value) {
				g.inNames = g.inNames.With(value)
			}
		}
		g.service.goServe(g.serveUntilGone)
	})
	return true
}

func (g *gateway) serveUntilGone() {
	ctx, tried := g.agent.Context(), sync.OnceFunc(func() { close(g.tried) })
	for {
		socket, hello, err := g.greet(ctx)
		g.mu.Lock()
		g.hello, g.failure = hello, err
		g.mu.Unlock()
		tried()
		if err == nil {
			err = g.serve(ctx, socket)
		}
		if errors.Is(err, proto.CodeRouteNotFound) || !wait.Sleep(ctx, reconnectDelay) {
			return
		}
	}
}

// greet opens the agent's control socket, and has its connections redirected if they are not yet.
func (g *gateway) greet(ctx context.Context) (_ *controlSocket, hello egress.Hello, err error) {
	_, outside := g.service.Engine.Isolation()
	request := agentconn.Request{Route: egress.RouteControl, Query: url.Values{egress.ProbeParam: {outside}}.Encode()}
	opened, err := g.service.Limits.Dial(ctx, g.agent, request)
	if err != nil {
		return nil, hello, err
	}
	socket := &controlSocket{Socket: opened}
	var start egress.Start
	if err = socket.receive(0, &hello); err == nil && hello.Mode == "" {
		limited, cancel := context.WithTimeout(ctx, redirectTimeout)
		defer cancel()
		if err := g.service.Engine.Redirect(limited, driver.Ref{Sandbox: g.agent.Name, ID: g.agent.Container}); err != nil {
			start.Problem = human.Cut(err.Error(), maxProblem)
		}
	}
	if err == nil {
		err = errors.Join(socket.send(start), socket.receive(0, &hello))
	}
	if err != nil {
		socket.Close()
		return nil, egress.Hello{}, err
	}
	return socket, hello, nil
}

// serve answers requests until the socket breaks. Connections that are being carried end with it.
func (g *gateway) serve(ctx context.Context, socket *controlSocket) error {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer socket.Close()
	limiter := rate.NewLimiter(requestsPerSecond, requestBurst)
	// Twice what the agent allows itself, since it frees its slots a moment earlier.
	slots := make(chan struct{}, 2*(egress.MaxConnections+egress.MaxLookups))
	for {
		var request egress.Request
		if err := errors.Join(socket.receive(agentconn.Forever, &request), limiter.Wait(ctx)); err != nil {
			return err
		}
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		handlers.Go(func() {
			defer func() { <-slots }()
			if answer, due := g.handle(ctx, request); due {
				answer.ID = request.ID
				_ = socket.send(answer) // the next read finds the socket broken
			}
		})
	}
}

// A controlSocket carries JSON messages, and may be written by several goroutines.
type controlSocket struct {
	*agentconn.Socket
	sending sync.Mutex
}

func (s *controlSocket) send(message any) error {
	text, _ := json.Marshal(message) // it holds only strings and numbers
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.Write(text)
}

func (s *controlSocket) receive(wait time.Duration, message any) error {
	const maxMessage = 8 << 10
	_, text, err := s.Read(wait)
	if err == nil && (len(text) > maxMessage || json.Unmarshal(text, message) != nil) {
		return agentconn.Malformed("a network message is %.80q", text)
	}
	return err
}

func (g *gateway) describe(box *proto.Sandbox) {
	g.mu.Lock()
	defer g.mu.Unlock()
	warn := func(warning string) { box.Warnings = append(slices.Clip(box.Warnings), warning) }
	switch {
	case errors.Is(g.failure, proto.CodeRouteNotFound):
		warn("its agent is of a release without network rules, so nothing is reachable until it restarts: " + hint.Sentence(g.service.Sandboxes.UpgradeHint(box.ID)))
	case g.failure != nil:
		warn("nothing is reachable, because its agent does not serve the network: " + g.failure.Error())
	}
	if g.hello.Mode == "" {
		return
	}
	box.Network = &proto.Network{Mode: proto.NetworkTransparent, Connections: len(g.open)}
	if g.hello.Mode != proto.NetworkTransparent {
		box.Network.Mode = proto.NetworkProxy
		warn("only programs that obey HTTP_PROXY and HTTPS_PROXY can use the network, because this host cannot redirect connections: " + human.Cut(g.hello.Problem, maxProblem))
	}
	switch box.Network.Isolation, _ = g.service.Engine.Isolation(); {
	case box.Network.Isolation != proto.IsolationPolicy:
	case g.hello.Escaped:
		box.Network.Isolation = proto.IsolationNone
		warn("its network rules can be bypassed: a test connection got out of the pod, so the cluster does not enforce its NetworkPolicy")
	default:
		warn("it is closed only as far as the cluster enforces its NetworkPolicy; one test connection did not get out")
	}
}
