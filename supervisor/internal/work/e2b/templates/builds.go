package templates

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/netpolicy"
)

const (
	// parallelBuilds run at once, and maxOpenBuilds may be waiting or running.
	parallelBuilds = 8
	maxOpenBuilds  = 1024
	// An ended build can be read for buildLife, unless more than keptBuilds have ended since.
	keptBuilds = 256
	buildLife  = 24 * time.Hour
	sweepEvery = time.Minute

	buildPrefix = "e2b-build-"
)

// A Status says how far a build has come. One that waits has no recipe yet.
type Status string

// Statuses, by the names that E2B's clients know.
const (
	Waiting  Status = "waiting"
	Building Status = "building"
	Ready    Status = "ready"
	Failed   Status = "error"
)

// Steps that can fail and are not in a recipe. Those of a recipe go by their number, from 1.
const (
	stepBase     = "base"
	stepFinalize = "finalize"
)

// A Build is the making of one version of a template.
type Build struct {
	ID        string       `json:"id"`
	Name      string       `json:"name"`
	Tags      []string     `json:"tags"`
	Limits    proto.Limits `json:"limits"`
	Status    Status       `json:"status"`
	ChangedAt time.Time    `json:"changed_at"`
	// Step and Failure say where and why it failed.
	Step    string `json:"step,omitempty"`
	Failure string `json:"failure,omitempty"`
	Log     Log    `json:"log"`

	recipe Recipe
	client calls.Client
	// running is true from its turn until its end.
	running bool
}

// sandbox is the name of the sandbox in which its steps run.
func (b *Build) sandbox() string { return buildPrefix + b.ID[:13] }

func (b *Build) ended() bool { return b.Status == Ready || b.Status == Failed }

// A Builder runs builds. Those of one name take turns, so that the later of two equal ones finds its work done.
type Builder struct {
	Uploads  *Uploads
	catalog  *Catalog
	internet netpolicy.Network
	// self acts for the supervisor.
	self calls.Client
	wake chan struct{}

	mu     sync.Mutex
	builds map[string]*Build
}

// OpenBuilder loads the builds. [Builder.Run] fails those that were under way.
func OpenBuilder(ctx context.Context, catalog *Catalog, service *calls.Service, internet netpolicy.Network) (*Builder, error) {
	b := &Builder{
		Uploads: newUploads(catalog.Store.Dir()), catalog: catalog, internet: internet, self: service.For(calls.Caller{Name: "the supervisor"}),
		wake: make(chan struct{}, 1), builds: map[string]*Build{},
	}
	builds, err := store.E2BRecords[*Build](ctx, catalog.Store, store.E2BBuild)
	for _, build := range builds {
		build.running, b.builds[build.ID] = !build.ended(), build
	}
	return b, err
}

// Request makes a build that waits for its recipe.
func (b *Builder) Request(client calls.Client, ref string, tags []string, limits proto.Limits) (Build, error) {
	name, tags, err := ParseName(ref, tags...)
	if err = cmp.Or(client.May(proto.RouteCreateSnapshot), err, spec.CheckLimits(limits)); err != nil {
		return Build{}, err
	}
	if !b.catalog.Sandboxes.Snapshots().Supported() {
		return Build{}, proto.CodeUnsupported.Errorf("cannot build a template: this engine cannot make an image of a container").
			WithHint("build an image, and give its name as the template")
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.oldestFirst(func(build *Build) bool { return !build.ended() })) >= maxOpenBuilds {
		return Build{}, proto.CodeBusy.Errorf("cannot take another build while %d have not ended", maxOpenBuilds)
	}
	build := &Build{ID: uuid.NewString(), Name: name, Tags: tags, Limits: limits, Status: Waiting, ChangedAt: time.Now()}
	b.builds[build.ID] = build
	return *build, nil
}

// Start gives a build its recipe. A repeat does nothing.
func (b *Builder) Start(ctx context.Context, client calls.Client, id string, recipe Recipe) error {
	if err := cmp.Or(client.May(proto.RouteCreateSnapshot), recipe.check()); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	build, err := b.find(id)
	if err != nil || build.Status != Waiting {
		return err
	}
	started := *build
	started.Status, started.ChangedAt, started.recipe, started.client = Building, time.Now(), recipe, client
	if err := b.catalog.Store.SaveE2B(ctx, store.E2BBuild, id, started); err != nil {
		return err
	}
	*build = started
	b.signal()
	return nil
}

// Get returns a build as it stands. Its log may show environment values, so the caller needs full access.
func (b *Builder) Get(client calls.Client, id string) (Build, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	build, err := b.find(id)
	if err = cmp.Or(client.May(proto.RouteCreateSnapshot), err); err != nil {
		return Build{}, err
	}
	return *build, nil
}

// find needs mu to be held.
func (b *Builder) find(id string) (*Build, error) {
	if build := b.builds[id]; build != nil {
		return build, nil
	}
	return nil, proto.CodeOperationNotFound.Errorf("cannot find the build %.80q", id).WithHint("begin it again")
}

// oldestFirst needs mu to be held.
func (b *Builder) oldestFirst(match func(*Build) bool) []*Build {
	builds := slices.DeleteFunc(slices.Collect(maps.Values(b.builds)), func(build *Build) bool { return !match(build) })
	slices.SortFunc(builds, func(x, y *Build) int { return x.ChangedAt.Compare(y.ChangedAt) })
	return builds
}

func (b *Builder) signal() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// Run runs builds until ctx ends. Those that it then cuts short are failed by the next Run.
func (b *Builder) Run(ctx context.Context) error {
	select {
	case <-b.catalog.Sandboxes.Ready():
	case <-ctx.Done():
		return nil
	}
	b.mu.Lock()
	interrupted := b.oldestFirst(func(build *Build) bool { return build.running })
	b.mu.Unlock()
	for _, build := range interrupted {
		b.endInterrupted(ctx, build)
	}
	var running sync.WaitGroup
	defer running.Wait()
	sweeps := time.NewTicker(sweepEvery)
	defer sweeps.Stop()
	for {
		for _, build := range b.takeTurns() {
			running.Go(func() {
				if step, err := b.make(ctx, build); ctx.Err() == nil {
					b.end(ctx, build, step, err)
				}
			})
		}
		select {
		case <-b.wake:
		case <-sweeps.C:
			b.sweep(ctx)
		case <-ctx.Done():
			return nil
		}
	}
}

// takeTurns returns the builds that can begin, which it marks as running.
func (b *Builder) takeTurns() (due []*Build) {
	b.mu.Lock()
	defer b.mu.Unlock()
	busy := map[string]bool{}
	for _, build := range b.oldestFirst(func(build *Build) bool { return build.running }) {
		busy[build.Name] = true
	}
	for _, build := range b.oldestFirst(func(build *Build) bool { return build.Status == Building }) {
		if !busy[build.Name] && len(busy) < parallelBuilds {
			build.running, busy[build.Name], due = true, true, append(due, build)
		}
	}
	return due
}

// endInterrupted ends a build that an earlier supervisor left, and removes a snapshot that it did not publish.
func (b *Builder) endInterrupted(ctx context.Context, build *Build) {
	if _, published := b.catalog.entry(build.Name).Tagged(build.ID); published {
		b.end(ctx, build, "", nil)
		return
	}
	for _, s := range b.catalog.Sandboxes.Snapshots().List(ctx) {
		if s.Sandbox == build.sandbox() {
			b.catalog.removeSnapshot(ctx, s.ID)
		}
	}
	b.end(ctx, build, "", errors.New("the supervisor stopped during the build, so begin it again"))
}

// end deletes a build's sandbox before it shows the outcome.
func (b *Builder) end(ctx context.Context, build *Build, step string, failure error) {
	if box := b.self.Sandbox(build.sandbox()); box.Err() == nil {
		_, _ = box.Delete(ctx, proto.OperationQuery{}) // It may be deleted already, and otherwise its TTL ends it.
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	build.Status, build.ChangedAt, build.running, build.recipe = Ready, time.Now(), false, Recipe{}
	if failure != nil {
		build.Status, build.Step, build.Failure = Failed, step, Explain(failure)
		build.Log.add(LevelError, step, build.Failure)
	}
	if err := b.catalog.Store.SaveE2B(ctx, store.E2BBuild, build.ID, build); err != nil {
		b.catalog.Log.Warn("cannot record the end of a template's build", "template", build.Name, "error", err)
	}
	b.signal()
}

// Explain words an error with its next step, for a client that shows only one text.
func Explain(err error) string {
	wire := proto.ErrorOf(err)
	if wire.Hint == "" {
		return wire.Message
	}
	return wire.Message + " (" + wire.Hint + ")"
}

// sweep forgets old builds, those that never got a recipe, and the uploads that no build needs.
func (b *Builder) sweep(ctx context.Context) {
	needed := map[string]bool{}
	b.mu.Lock()
	for id, build := range b.builds {
		if build.Status == Waiting && time.Since(build.ChangedAt) > uploadLife {
			delete(b.builds, id)
		}
		for _, step := range build.recipe.Steps {
			needed[step.FilesHash] = true
		}
	}
	ended := b.oldestFirst((*Build).ended)
	for i, build := range ended {
		// A client that polls needs some time to see the end, however many builds follow.
		age := time.Since(build.ChangedAt)
		if (age > buildLife || len(ended)-i > keptBuilds && age > sweepEvery) && b.catalog.Store.DeleteE2B(ctx, store.E2BBuild, build.ID) == nil {
			delete(b.builds, build.ID)
		}
	}
	b.mu.Unlock()
	b.Uploads.sweep(needed)
}
