package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	docker "github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// A stepGate stands between a supervisor and its engine. It counts each sandbox's steps, and
// holds a chosen one until the supervisor has been killed.
type stepGate struct {
	engine *harness.Engine
	proxy  *httputil.ReverseProxy

	mu    sync.Mutex
	steps map[string][]string
	traps map[string]stepTrap
	held  int
	// left names the sandbox of each held step whose caller has gone.
	left []string
	// all is set to count every change as a step of that sandbox, since a call about an image names none.
	all atomic.Pointer[string]
}

// A stepTrap holds step number n, counted from 1. If done, the engine carries it out first.
type stepTrap struct {
	n    int
	done bool
}

var (
	containerInPath = regexp.MustCompile(`/containers/([0-9a-f]{64})`)
	cutSandbox      = regexp.MustCompile(`cut-[0-9a-z]+`)
)

func startStepGate(t *testing.T) (gate *stepGate, address string) {
	t.Helper()
	gate = &stepGate{engine: harness.SharedEngine(t), steps: map[string][]string{}, traps: map[string]stepTrap{}}
	network, target, _ := strings.Cut(gate.engine.Raw.Address, "://")
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, target)
	}}
	gate.proxy = &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker" },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		Transport:    transport, FlushInterval: -1,
	}
	socket := filepath.Join(harness.Dir(t), "docker.sock")
	listener := harness.Must(new(net.ListenConfig).Listen(t.Context(), "unix", socket))(t)
	server := &http.Server{Handler: gate, ReadHeaderTimeout: harness.WaitLimit}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		_ = server.Close()
		transport.CloseIdleConnections()
	})
	return gate, "unix://" + socket
}

// sandboxOf names the sandbox that a request changes or copies, if it does.
func (g *stepGate) sandboxOf(r *http.Request) string {
	if r.Method == http.MethodHead || r.Method == http.MethodGet && r.URL.Query().Get("path") != proto.Workspace || strings.HasSuffix(r.URL.Path, "/wait") {
		return ""
	}
	// Podman needs a named volume for a helper. It is removed in the background, and so at no fixed step.
	if strings.Contains(r.URL.Path, "/volumes/") && strings.Contains(r.URL.Path, ".helper-") {
		return ""
	}
	if name := g.all.Load(); name != nil {
		return *name
	}
	if id := containerInPath.FindStringSubmatch(r.URL.Path); id != nil {
		reply, err := g.engine.Raw.API.ContainerInspect(r.Context(), id[1], docker.ContainerInspectOptions{})
		if err != nil {
			return ""
		}
		return reply.Container.Config.Labels["bulkhead.sandbox"]
	}
	return cutSandbox.FindString(r.URL.RequestURI())
}

func stepName(r *http.Request) string {
	if r.Method == http.MethodDelete {
		return "remove from " + path.Base(path.Dir(r.URL.Path))
	}
	return r.Method + " " + path.Base(r.URL.Path)
}

func (g *stepGate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := g.sandboxOf(r)
	g.mu.Lock()
	if name != "" {
		g.steps[name] = append(g.steps[name], stepName(r))
	}
	trap, trapped := g.traps[name]
	trapped = trapped && trap.n == len(g.steps[name])
	g.mu.Unlock()
	if !trapped {
		g.proxy.ServeHTTP(w, r)
		return
	}
	if trap.done {
		g.proxy.ServeHTTP(unheard{}, r)
	}
	g.mu.Lock()
	g.held++
	g.mu.Unlock()
	<-r.Context().Done()
	g.mu.Lock()
	g.left = append(g.left, name)
	g.mu.Unlock()
}

// unheard is a reply that nobody gets.
type unheard struct{}

func (unheard) Header() http.Header         { return http.Header{} }
func (unheard) Write(p []byte) (int, error) { return len(p), nil }
func (unheard) WriteHeader(int)             {}

// arm counts a sandbox's steps from now, and returns those so far.
func (g *stepGate) arm(name string, trap stepTrap) []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	steps := g.steps[name]
	g.steps[name], g.traps[name] = nil, trap
	return steps
}

// A cutOperation is one that the supervisor is killed in.
type cutOperation struct {
	kind    proto.OperationKind
	storage proto.Storage
	trap    stepTrap
	// verified is true for the steps that follow the answer of a rebuild's or reset's new container.
	verified bool
	box      *harness.Sandbox
	id       string
}

const (
	rebuiltMemory = 96 << 20
	// resetSnapshot is the name of a snapshot, and what its marker holds.
	resetSnapshot = "prepared"
)

// keep is what the operation carries over beside the workspace.
func (c *cutOperation) keep() []string {
	if c.kind == proto.OpRebuild && c.storage == proto.StorageEphemeral {
		return []string{"/tmp"}
	}
	return nil
}

// firstStep follows the check of each kept directory, which comes before the operation is accepted.
func (c *cutOperation) firstStep() int { return 1 + len(c.keep()) }

func (c *cutOperation) submit(t *testing.T, sup *harness.Supervisor, options ...client.OperationOption) {
	t.Helper()
	var op *proto.Operation
	var err error
	switch c.kind {
	case proto.OpCreate:
		op, err = sup.Client.Create(harness.Context(t), proto.Spec{
			Name: c.box.Name(), Image: sup.Image(t, harness.Busybox), Network: proto.NetworkNone, Storage: c.storage,
		}, options...)
	case proto.OpRebuild:
		op, err = c.box.Rebuild(harness.Context(t), proto.RebuildRequest{Limits: proto.Limits{Memory: rebuiltMemory}, Keep: c.keep()}, options...)
	case proto.OpReset:
		op, err = c.box.Reset(harness.Context(t), resetSnapshot, options...)
	default:
		op, err = c.box.Delete(harness.Context(t), options...)
	}
	c.id = harness.Must(op, err)(t).ID
}

func (c *cutOperation) check(t *testing.T, sup *harness.Supervisor) {
	t.Helper()
	op := harness.Must(sup.Client.Operation(harness.Context(t), c.id, harness.WaitLimit/2))(t)
	rolledBack := (c.kind == proto.OpRebuild || c.kind == proto.OpReset) && !c.verified
	if !op.State.Ended() || rolledBack != (op.Error != nil) || rolledBack && !errors.Is(op.Error, proto.CodeInterrupted) {
		t.Fatalf("the operation is %s, with the error %v", op.State, op.Error)
	}
	containers := containersOf(t, sup, c.box.Name())
	if c.kind == proto.OpDelete {
		if left := slices.Concat(containers, volumesOf(t, sup, c.box.Name())); len(left) > 0 || c.box.Info(t).State != proto.StateDeleted {
			t.Fatalf("the delete left %v", left)
		}
		return
	}
	// An engine that has all these operations at once may fail a look at one.
	status := c.box.Await(t, "a known state", func(s *proto.Sandbox) bool {
		if s.State == proto.StateUnknown {
			t.Log(s.StateReason.Message)
		}
		return s.State != proto.StateUnknown
	})
	if !slices.Equal(containers, []string{status.Container}) || strings.Contains(status.Container, "backup") || status.State != proto.StateRunning {
		t.Fatalf("it is %s, with the containers %v", status.State, containers)
	}
	if c.kind == proto.OpCreate {
		c.box.Sh(t, "true")
		return
	}
	if c.kind == proto.OpReset {
		want := map[bool]string{true: c.box.Name(), false: resetSnapshot}[rolledBack] + "\n"
		filesSame(t, c.box.Sh(t, "cat /workspace/marker /tmp/marker"), want+want)
		if volumes := strings.Join(volumesOf(t, sup, c.box.Name()), " "); strings.Count(volumes, ".workspace") != 1 {
			t.Errorf("it has the volumes %s", volumes)
		}
		return
	}
	expectMarker(t, c.box)
	for _, dir := range c.keep() {
		filesSame(t, c.box.Sh(t, "cat "+dir+"/marker"), c.box.Name()+"\n")
	}
	// The new supervisor removes the old one's helpers in the background.
	harness.Eventually(t, "no helper container", func() error {
		if left := helpersOf(t, sup, c.box); len(left) > 0 {
			return fmt.Errorf("%v are left", left)
		}
		return nil
	})
	if memory := sup.Inspect(t, status.Container).HostConfig.Memory; memory != status.Resources.Memory || rolledBack == (memory == rebuiltMemory) {
		t.Errorf("its container has %d bytes of memory, and its status %d", memory, status.Resources.Memory)
	}
	if untouched := c.trap == (stepTrap{n: c.firstStep()}); rolledBack && !untouched && status.RecoveredVia != proto.RecoveryRestoredBackup {
		t.Errorf("it was rolled back via %q", status.RecoveredVia)
	}
}

// The steps are learnt from an undisturbed run, so a new one cannot go untested. Each gets a
// sandbox of its own, and one kill catches them all.
func TestSupervisorKilledAtEachStep(t *testing.T) {
	t.Parallel()
	gate, address := startStepGate(t)
	sup := harness.StartSupervisor(t, harness.Options{Env: []string{"DOCKER_HOST=" + address}, Config: "[lifecycle]\nworkers = 64"})

	cuts := map[string]*cutOperation{}
	learn := func(box *harness.Sandbox, kind proto.OperationKind, storage proto.Storage) {
		sample := &cutOperation{kind: kind, storage: storage, box: box}
		sample.submit(t, sup)
		steps := gate.arm(box.Name(), stepTrap{})
		if len(steps) < 2 {
			t.Fatalf("the steps of a %s are %v", kind, steps)
		}
		add := func(when string, trap stepTrap) {
			name := fmt.Sprintf("%s %s %s step %d, %s", kind, storage, when, trap.n, steps[trap.n-1])
			verified := trap.n > slices.Index(steps, "remove from containers")
			cuts[name] = &cutOperation{kind: kind, storage: storage, trap: trap, verified: verified, box: sup.Sandbox(t, harness.Name("cut"))}
		}
		for n := sample.firstStep(); n <= len(steps); n++ {
			add("after", stepTrap{n: n, done: true})
		}
		// Between two steps the engine is as after the first. Only these two find a record that differs.
		add("before", stepTrap{n: sample.firstStep()})
		if kind == proto.OpRebuild || kind == proto.OpReset {
			add("before", stepTrap{n: len(steps)})
		}
	}
	sample := sup.Sandbox(t, harness.Name("cut"))
	learn(sample, proto.OpCreate, proto.StoragePersistent)
	learn(sample, proto.OpRebuild, proto.StoragePersistent)
	sample.Sh(t, "echo "+resetSnapshot+" | tee /workspace/marker /tmp/marker")
	harness.Must(sample.Snapshot(harness.Context(t), resetSnapshot))(t)
	gate.arm(sample.Name(), stepTrap{})
	learn(sample, proto.OpReset, proto.StoragePersistent)
	learn(sample, proto.OpDelete, proto.StoragePersistent)
	sample = sup.Create(t, harness.Busybox, proto.Spec{Name: harness.Name("cut"), Storage: proto.StorageEphemeral})
	gate.arm(sample.Name(), stepTrap{})
	learn(sample, proto.OpRebuild, proto.StorageEphemeral)

	var creates []*cutOperation
	for _, c := range cuts {
		if c.kind != proto.OpCreate {
			create := &cutOperation{kind: proto.OpCreate, storage: c.storage, box: c.box}
			create.submit(t, sup, client.NoWait())
			creates = append(creates, create)
		}
	}
	for _, c := range creates {
		harness.Must(sup.Client.Operation(harness.Context(t), c.id, harness.WaitLimit/2))(t)
		c.box.AwaitState(t, proto.StateRunning)
		c.box.Sh(t, "echo "+c.box.Name()+" | tee /workspace/marker /tmp/marker")
	}
	for _, c := range cuts {
		gate.arm(c.box.Name(), c.trap)
		c.submit(t, sup, client.NoWait())
	}
	harness.Eventually(t, "each operation at its step", func() error {
		gate.mu.Lock()
		defer gate.mu.Unlock()
		if gate.held < len(cuts) {
			return fmt.Errorf("%d of %d are there", gate.held, len(cuts))
		}
		return nil
	})
	// A helper's step has a time limit, which on a slow engine can pass while the others arrive. Its rebuild then goes another way.
	gate.mu.Lock()
	wentOn := slices.Clone(gate.left)
	gate.mu.Unlock()
	sup.Kill()
	sup.Start(t)
	for name, c := range cuts {
		if slices.Contains(wentOn, c.box.Name()) {
			c.verified = harness.Must(sup.Client.Operation(harness.Context(t), c.id, harness.WaitLimit/2))(t).Error == nil
		}
		t.Run(name, func(t *testing.T) { c.check(t, sup) })
	}
}

// A snapshot's steps name no sandbox, so these are cut one after another.
func TestSupervisorKilledAtEachStepOfASnapshotOrFork(t *testing.T) {
	t.Parallel()
	gate, address := startStepGate(t)
	sup := harness.StartSupervisor(t, harness.Options{Env: []string{"DOCKER_HOST=" + address}})
	box := sup.Create(t, harness.Busybox, proto.Spec{Env: map[string]string{"KEY": "value"}})
	gate.all.Store(new(box.Name()))
	nothingIsLeft := func() error {
		containers := strings.Fields(sup.Docker(t, "ps", "--all", "--quiet", "--filter", "label=bulkhead.namespace="+sup.Namespace))
		boxes := harness.Must(sup.Client.Sandboxes(harness.Context(t), proto.SandboxQuery{}))(t)
		if images := imagesOf(t, sup); len(images) > 0 || len(containers) != 1 || len(boxes) != 1 || len(snapshotsOf(t, sup)) > 0 {
			return fmt.Errorf("the images are %v, the containers %v, and there are %d sandboxes", images, containers, len(boxes))
		}
		return nil
	}
	// cut kills the supervisor after each of the steps of work, from the first that is not skipped. It returns how many there are.
	cut := func(skipped int, work func() error, undo func()) int {
		gate.arm(box.Name(), stepTrap{})
		harness.Check(t, work())
		steps := gate.arm(box.Name(), stepTrap{})
		undo()
		if len(steps) < skipped+2 {
			t.Fatalf("the steps are %v", steps)
		}
		for n := skipped + 1; n <= len(steps); n++ {
			gate.mu.Lock()
			held := gate.held
			gate.mu.Unlock()
			gate.arm(box.Name(), stepTrap{n: n, done: true})
			var working sync.WaitGroup
			working.Go(func() { _ = work() })
			harness.Eventually(t, steps[n-1], func() error {
				gate.mu.Lock()
				defer gate.mu.Unlock()
				if gate.held == held {
					return errors.New("the step has not come")
				}
				return nil
			})
			sup.Kill()
			working.Wait()
			gate.arm(box.Name(), stepTrap{})
			sup.Start(t)
			status := box.Await(t, "a first look", func(s *proto.Sandbox) bool { return s.State != proto.StateUnknown })
			if status.State != proto.StateRunning || status.RecoveredVia != "" {
				t.Fatalf("after %s, the source is %+v: %+v", steps[n-1], status, status.StateReason)
			}
			harness.Eventually(t, "nothing left after "+steps[n-1], nothingIsLeft)
		}
		return len(steps)
	}
	snapshotSteps := cut(0, func() error {
		_, err := box.Snapshot(harness.Context(t), "cut")
		return err
	}, func() { sup.CLI(t, "snapshot", "rm", "cut").OK(t) })
	cut(snapshotSteps, func() error {
		_, err := box.Fork(harness.Context(t), proto.ForkRequest{Count: 2, Labels: map[string]string{"fork": ""}})
		return err
	}, func() { sup.Shell(t, "bulkhead rm --yes $(bulkhead ls --quiet --label fork)").OK(t) })
}
