package sandboxes

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/netpolicy"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/templates"
)

// setupTime is a sandbox's TTL until it is ready, and its own timeout begins. It ends one whose caller never got its name.
const setupTime = templates.ReadyTimeout + 5*time.Minute

func (c Choices) timeout(after time.Duration) plan.Timeout {
	return plan.Timeout{After: after, Then: c.AtTimeout}
}

// A Request asks for a sandbox.
type Request struct {
	Template string
	Env      map[string]string
	// Key makes a retry safe. A request with the key of an earlier one gets that one's sandbox, for as long as it exists.
	Key string
	Choices
}

// Create makes a sandbox from a template, and returns once it is ready.
func (g *Registry) Create(ctx context.Context, client calls.Client, req Request) (Sandbox, error) {
	network, err := req.Network.Network(g.Internet)
	if err = cmp.Or(client.May(proto.RouteCreate), err, g.Manager.CheckTimeout(req.timeout(req.Timeout))); err != nil {
		return Sandbox{}, err
	}
	if req.Key != "" {
		release, err := g.creating.Lock(ctx, req.Key)
		if err != nil {
			return Sandbox{}, calls.Interrupted(ctx, ctx.Err())
		}
		defer release()
		for _, b := range g.List() {
			if b.Key == req.Key {
				return b, nil
			}
		}
	}
	return g.create(ctx, client, req, network)
}

func (g *Registry) create(ctx context.Context, client calls.Client, req Request, network netpolicy.Network) (Sandbox, error) {
	r := Record{Name: newName(), Key: req.Key, Choices: req.Choices}
	create := func() (*proto.Operation, error) {
		t, err := g.Templates.Resolve(ctx, req.Template)
		if err != nil {
			return nil, err
		}
		s := g.Templates.Spec(t, r.Name, network)
		s.TTL, s.OnExpiry = proto.MillisOf(setupTime), proto.ExpiryDelete
		maps.Copy(s.Env, req.Env)
		for key, value := range req.Metadata {
			if key != templates.Label && spec.CheckLabels(map[string]string{key: value}) == nil {
				s.Labels[key] = value
			}
		}
		// The variables are the sandbox's own from here on, and a snapshot of it inherits them.
		r.Template, r.Settings, r.Settings.Env = t.Name, t.Settings, nil
		return client.Create(ctx, s, proto.OperationQuery{})
	}
	op, err := create()
	if errors.Is(err, proto.CodeSnapshotNotFound) {
		op, err = create() // A new build may have replaced the template's snapshot just now.
	}
	switch noImage := errors.Is(err, proto.CodeImageNotFound) || errors.Is(err, proto.CodePullFailed); {
	case noImage && r.Template == templates.Base:
		err = fmt.Errorf("cannot use the template base, whose image is base_image under [e2b] in the supervisor's settings: %w", err)
	case noImage:
		err = fmt.Errorf("no build or snapshot has the name %s, so it was taken for an image: %w", r.Template, err)
	}
	if err != nil {
		// If the caller has left during a pull, that goes on, so that a retry gets further.
		if status, gone := g.Manager.Status(r.Name); gone == nil && (status.StateReason == nil || status.StateReason.Code != proto.ReasonPulling) {
			discard(ctx, client, r.Name)
		}
		return Sandbox{}, err
	}
	r.ID = op.SandboxID
	return g.setUp(ctx, client, r)
}

// discard deletes a sandbox that its caller will not get. If that fails, it is deleted already or its TTL ends it.
func discard(ctx context.Context, client calls.Client, name string) {
	_, _ = client.Sandbox(name).Delete(context.WithoutCancel(ctx), proto.OperationQuery{NoWait: true})
}

// setUp makes a new sandbox ready and begins its timeout, or else deletes it.
func (g *Registry) setUp(ctx context.Context, client calls.Client, r Record) (b Sandbox, err error) {
	box := client.Sandbox(r.Name)
	defer func() {
		if err != nil {
			discard(ctx, client, r.Name)
		}
	}()
	r.Token, r.TrafficToken = rand.Text(), rand.Text()
	status, err := g.Manager.Status(r.ID)
	if err == nil && !r.Settings.HasAccount {
		err = templates.AddAccount(ctx, box, templates.DefaultUser)
	}
	if err == nil {
		err = r.Settings.AwaitReady(ctx, box, proto.MainCommandID)
	}
	if err == nil {
		err = g.save(ctx, r, status.ChangedAt)
	}
	if err == nil {
		err = g.Manager.SetTimeout(ctx, r.ID, r.timeout(r.Timeout))
	}
	return Sandbox{Record: r, Status: status}, err
}

// Fork makes sandboxes that start with another's files and choices, all of them or none.
func (g *Registry) Fork(ctx context.Context, client calls.Client, name string, count int, timeout time.Duration) ([]Sandbox, error) {
	parent, err := g.Get(name)
	if err != nil {
		return nil, err
	}
	if count < 1 || count > proto.MaxForks {
		return nil, proto.CodeInvalidRequest.Errorf("cannot make %d forks at once", count).WithHint("give a count from 1 to %d", proto.MaxForks)
	}
	if err := g.Manager.CheckTimeout(parent.timeout(timeout)); err != nil {
		return nil, err
	}
	names := make([]string, count)
	for i := range names {
		names[i] = newName()
	}
	made, err := client.Sandbox(name).ForkAs(ctx, names, proto.Spec{TTL: proto.MillisOf(setupTime), OnExpiry: proto.ExpiryDelete})
	if err != nil {
		return nil, err
	}
	forks := make([]Sandbox, len(made))
	group, whileAllWork := errgroup.WithContext(ctx)
	for i, status := range made {
		r := parent.Record
		r.ID, r.Name, r.Key, r.Timeout, r.Settings.HasAccount = status.ID, status.Name, "", timeout, true
		group.Go(func() (err error) {
			forks[i], err = g.setUp(whileAllWork, client, r)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		for _, name := range names {
			discard(ctx, client, name)
		}
		return nil, err
	}
	return forks, nil
}

// Snapshot makes a template of a sandbox, and returns it as NAME:TAG.
func (g *Registry) Snapshot(ctx context.Context, client calls.Client, name, as string) (string, error) {
	b, err := g.Get(name)
	if err != nil {
		return "", err
	}
	return g.Templates.Take(ctx, client, client.Sandbox(name), as, b.Settings)
}
