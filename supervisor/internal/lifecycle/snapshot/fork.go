package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

const (
	// maxStem leaves room, in the 63 bytes of a name, for what a fork's name adds to its parent's.
	maxStem = 48
	// parallelCreates is how many creates of one fork are submitted at a time.
	parallelCreates = 16
)

var forkSuffix = regexp.MustCompile(`-f[0-9a-f]{8}-[0-9]+$`)

// A forkPhase says how far a fork has come.
type forkPhase string

const (
	forkMaking forkPhase = "making"
	forkMade   forkPhase = "made"
	// A fork is undone if one of its sandboxes fails, or if the supervisor ends before all of them run.
	forkUndoing forkPhase = "undoing"
)

// A fork is stored in its snapshot's row, before any of its sandboxes exists. It is replaced, never changed.
type fork struct {
	// Request is the id that the caller chose, if any.
	Request string    `json:"request,omitempty"`
	Names   []string  `json:"names"`
	Phase   forkPhase `json:"phase"`
}

func (f fork) in(phase forkPhase) *fork {
	f.Phase = phase
	return &f
}

type forkKey struct{ parentID, request string }

// A Creator begins the create of a sandbox.
type Creator func(context.Context, proto.Spec) (*proto.Operation, error)

// Fork makes sandboxes from a new snapshot of parent, and returns once all of them run. If one fails,
// it deletes them all. If ctx ends first, the next sweep does.
func (c *Catalog) Fork(ctx context.Context, parent proto.Sandbox, req proto.ForkRequest, create Creator) ([]proto.Sandbox, error) {
	req.Count = cmp.Or(req.Count, 1)
	if err := cmp.Or(c.supported("fork "+parent.Name), checkFork(req), spec.CheckDuration("an orphan timeout", req.OrphanTimeout)); err != nil {
		return nil, err
	}
	if req.ID != "" {
		key := forkKey{parent.ID, req.ID}
		unlock, err := c.forking.Lock(ctx, key)
		if err != nil {
			return nil, err
		}
		defer unlock()
		if earlier := c.madeFork(key); earlier != nil {
			return c.repeat(earlier, req)
		}
	}
	id := ident.New(idPrefix)
	given := proto.Spec{From: id, Labels: req.Labels, Storage: req.Storage, OrphanTimeout: req.OrphanTimeout}
	if req.OrphanTimeout != 0 {
		if given.OnExpiry = proto.ExpiryDelete; parent.Spec.OrphanTimeout != 0 {
			given.OnExpiry = parent.Spec.OnExpiry
		}
	}
	return c.makeForks(ctx, parent, &fork{Request: req.ID, Names: forkNames(parent.Name, id, req.Count), Phase: forkMaking}, given, create)
}

// ForkAs is Fork for a caller that chooses the names, and the settings that override the parent's.
func (c *Catalog) ForkAs(ctx context.Context, parent proto.Sandbox, names []string, given proto.Spec, create Creator) ([]proto.Sandbox, error) {
	if err := cmp.Or(c.supported("fork "+parent.Name), checkFork(proto.ForkRequest{Count: len(names)})); err != nil {
		return nil, err
	}
	given.From = ident.New(idPrefix)
	return c.makeForks(ctx, parent, &fork{Names: names, Phase: forkMaking}, given, create)
}

// makeForks gives the new snapshot the id in given.From.
func (c *Catalog) makeForks(ctx context.Context, parent proto.Sandbox, f *fork, given proto.Spec, create Creator) ([]proto.Sandbox, error) {
	id, names := given.From, f.Names
	verb, together := "fork "+parent.Name, len(names)
	if parent.State == proto.StateRunning || parent.State == proto.StatePaused {
		verb, together = verb+" and keep it up", together+1
	}
	if err := c.sandboxes.CheckGroup(verb, together, spec.Override(parent.Spec.Limits, given.Limits)); err != nil {
		return nil, err
	}
	e, err := c.take(ctx, parent.ID, row{Snapshot: driver.Snapshot{ID: id}, Fork: f})
	if err != nil {
		return nil, err
	}
	err = c.createAll(ctx, names, given, create)
	c.mu.Lock()
	if err == nil {
		err = c.change(ctx, e, func(r *row) { r.Fork = r.Fork.in(forkMade) })
	}
	if e.holds--; err != nil {
		e.Fork = e.Fork.in(forkUndoing) // The store says "making", which a restart reads as the same.
	}
	r := e.row
	c.mu.Unlock()
	if err == nil {
		return c.statuses(names), nil
	}
	for _, op := range c.discardForks(ctx, r) {
		_, _ = c.sandboxes.Operation(ctx, op.ID) // A delete that fails is retried by the sandbox's loop.
	}
	c.Collect(ctx, id)
	failure := *proto.ErrorOf(err)
	failure.Message = fmt.Sprintf("cannot fork %s, so no fork was made: %s", parent.Name, failure.Message)
	return nil, &failure
}

func checkFork(req proto.ForkRequest) error {
	switch {
	case req.Count < 1 || req.Count > proto.MaxForks:
		return proto.CodeInvalidRequest.Errorf("cannot make %d forks at once", req.Count).WithHint("give a count from 1 to %d", proto.MaxForks)
	case req.Storage != "" && req.Storage != proto.StorageEphemeral && req.Storage != proto.StoragePersistent:
		return proto.CodeInvalidRequest.Errorf("cannot set storage to %.80q", req.Storage).WithHint("use %s or %s", proto.StorageEphemeral, proto.StoragePersistent)
	case req.ID != "":
		return cmp.Or(ident.Check("a fork's id", req.ID), spec.CheckLabels(req.Labels))
	}
	return spec.CheckLabels(req.Labels)
}

// forkNames returns names such as task-f5f0c9a1e-2. They do not grow with each generation.
func forkNames(parent, snapshotID string, count int) []string {
	stem := forkSuffix.ReplaceAllString(parent, "")
	stem = stem[:min(len(stem), maxStem)] + "-f" + strings.TrimPrefix(snapshotID, idPrefix+"-")[:8]
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%s-%d", stem, i+1)
	}
	return names
}

func (c *Catalog) madeFork(key forkKey) *fork {
	for _, r := range c.rows() {
		if r.Phase == ready && r.Fork != nil && r.Fork.Phase == forkMade && key == (forkKey{r.Source.ID, r.Fork.Request}) {
			return r.Fork
		}
	}
	return nil
}

// repeat answers a request that has been done before.
func (c *Catalog) repeat(earlier *fork, req proto.ForkRequest) ([]proto.Sandbox, error) {
	if len(earlier.Names) != req.Count {
		return nil, proto.CodeInvalidRequest.Errorf("cannot make %d forks with the id %s: a request with that id has made %d", req.Count, req.ID, len(earlier.Names)).
			WithHint("give each fork request an id of its own")
	}
	return c.statuses(earlier.Names), nil
}

// statuses leaves out a sandbox that was deleted so long ago that its record is gone.
func (c *Catalog) statuses(names []string) (statuses []proto.Sandbox) {
	for _, name := range names {
		if status, err := c.sandboxes.Status(name); err == nil {
			statuses = append(statuses, status)
		}
	}
	return statuses
}

// createAll returns at the first failure, and only when no create is being submitted any more.
func (c *Catalog) createAll(ctx context.Context, names []string, s proto.Spec, create Creator) error {
	group, ctx := errgroup.WithContext(ctx)
	submitting := make(chan struct{}, parallelCreates)
	for _, name := range names {
		named := s
		named.Name = name
		submitting <- struct{}{}
		group.Go(func() error {
			submitted, err := create(ctx, named)
			<-submitting
			if err != nil {
				return err
			}
			switch op, err := c.sandboxes.Operation(ctx, submitted.ID); {
			case err != nil:
				return err
			case op.Error != nil:
				return op.Error
			case !op.State.Ended():
				return proto.CodeInterrupted.Errorf("the supervisor stopped before %s ran", name).WithHint("fork again when it is back")
			}
			return nil
		})
	}
	return group.Wait()
}

// discardForks begins to delete the sandboxes of a fork that is being undone.
func (c *Catalog) discardForks(ctx context.Context, r row) (deletes []proto.Operation) {
	users, _ := c.sandboxes.SnapshotUsers(r.ID)
	why := proto.Reason{Code: proto.ReasonStartFailed, Message: "not all the forks of " + r.Source.Spec.Name + " could be made, so none was kept"}
	for _, name := range r.Fork.Names {
		if !slices.Contains(users, name) {
			continue
		}
		if op, err := c.sandboxes.Discard(ctx, name, why); err == nil {
			deletes = append(deletes, op)
		}
	}
	return deletes
}
