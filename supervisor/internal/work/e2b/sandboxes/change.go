package sandboxes

import (
	"context"
	"errors"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/netpolicy"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/templates"
)

// DefaultTimeout is that of E2B's clients. It is also the least that a sandbox gets when a request resumes it.
const DefaultTimeout = 5 * time.Minute

// Kill deletes a sandbox.
func (g *Registry) Kill(ctx context.Context, client calls.Client, name string) error {
	if _, err := g.Get(name); err != nil {
		return err
	}
	_, err := client.Sandbox(name).Delete(ctx, proto.OperationQuery{})
	return err
}

// SetTimeout sets when a running sandbox's time is up. With onlyLater, it never shortens its life.
func (g *Registry) SetTimeout(ctx context.Context, client calls.Client, name string, after time.Duration, onlyLater bool) error {
	return g.change(ctx, client, name, func(b Sandbox, box *calls.Sandbox) error {
		if b.Paused() {
			return b.refusePaused()
		}
		timeout := b.timeout(after)
		timeout.OnlyLater = onlyLater
		return box.SetTimeout(ctx, timeout)
	})
}

func (b Sandbox) refusePaused() error {
	why := string(b.Status.State)
	if b.Status.StateReason != nil {
		why = b.Status.StateReason.Message
	}
	return proto.CodeSandboxPaused.Errorf("the sandbox %s is paused: %s", b.Name, why).WithHint("connect to it, which resumes it")
}

// Pause freezes a sandbox, or stops it if its memory need not be kept. Its timeout does not count meanwhile.
func (g *Registry) Pause(ctx context.Context, client calls.Client, name string, keepMemory bool) error {
	return g.change(ctx, client, name, func(b Sandbox, box *calls.Sandbox) (err error) {
		switch {
		case b.Paused():
			err = b.refusePaused()
		case keepMemory:
			_, err = box.Pause(ctx, proto.OperationQuery{})
		default:
			_, err = box.Stop(ctx, proto.OperationQuery{})
		}
		return err
	})
}

// Connect resumes a sandbox if it is paused, and gives it at least timeout to live. Without keepMemory, a paused one starts afresh.
func (g *Registry) Connect(ctx context.Context, client calls.Client, name string, timeout time.Duration, keepMemory bool) (b Sandbox, resumed bool, err error) {
	err = g.change(ctx, client, name, func(before Sandbox, box *calls.Sandbox) (err error) {
		// This also waits for a pause that the old timeout has just begun.
		extension := before.timeout(timeout)
		extension.OnlyLater = true
		if err := box.SetTimeout(ctx, extension); err != nil {
			return err
		}
		if b, err = g.Get(name); err != nil || !b.Paused() {
			return err
		}
		if resumed = true; !keepMemory && b.Status.State == proto.StatePaused {
			if _, err := box.Stop(ctx, proto.OperationQuery{}); err != nil {
				return err
			}
			b.Status.State = proto.StateStopped
		}
		return g.resume(ctx, b, box, timeout)
	})
	return b, resumed, err
}

// resume begins the timeout only once the sandbox is ready, however long that takes.
func (g *Registry) resume(ctx context.Context, b Sandbox, box *calls.Sandbox, timeout time.Duration) error {
	if err := g.Manager.SetTimeout(ctx, b.ID, b.timeout(max(timeout, setupTime))); err != nil {
		return err
	}
	_, err := box.Start(ctx, proto.OperationQuery{})
	if err == nil && b.Status.State != proto.StatePaused {
		err = b.Settings.AwaitReady(ctx, box, proto.MainCommandID)
	}
	if err != nil {
		return err
	}
	return g.Manager.SetTimeout(ctx, b.ID, b.timeout(timeout))
}

// Reach returns b for a caller that has shown its token. It resumes b if that is paused and should resume by itself.
func (g *Registry) Reach(ctx context.Context, client calls.Client, b Sandbox) (*calls.Sandbox, error) {
	if b.wakes() || g.mayLackAccount(b) {
		if err := g.change(ctx, client, b.Name, func(b Sandbox, box *calls.Sandbox) error { return g.prepare(ctx, b, box) }); err != nil {
			return nil, err
		}
	} else if b.Paused() {
		return nil, b.refusePaused()
	}
	box := client.Sandbox(b.Name)
	return box, box.Err()
}

// wakes is false after a stop, which may be the supervisor's defence of its disk.
func (b Sandbox) wakes() bool {
	return b.AutoResume && b.Status.State == proto.StatePaused && b.Status.StateReason != nil && b.Status.StateReason.Code == proto.ReasonPausedByUser
}

// mayLackAccount reports whether the sandbox may have a new container, as after a rebuild, from an image without the account.
func (g *Registry) mayLackAccount(b Sandbox) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !b.Settings.HasAccount && !b.Paused() && !b.entry.accountAt.Equal(b.Status.ChangedAt)
}

func (g *Registry) prepare(ctx context.Context, b Sandbox, box *calls.Sandbox) error {
	switch {
	case b.wakes():
		return g.resume(ctx, b, box, max(b.Timeout, DefaultTimeout))
	case b.Paused():
		return b.refusePaused()
	case g.mayLackAccount(b):
		// A sandbox that is out of processes or disk must stay within reach. A call that needs the account then says that it is missing.
		if _, err := box.StatFile(ctx, proto.FileQuery{Path: "/", User: templates.DefaultUser}); errors.Is(err, proto.CodeUserNotFound) {
			_ = templates.AddAccount(ctx, box, templates.DefaultUser)
		} else if err == nil {
			g.mu.Lock()
			defer g.mu.Unlock()
			b.entry.accountAt = b.Status.ChangedAt
		}
	}
	return nil
}

// SetNetwork replaces what a sandbox may reach.
func (g *Registry) SetNetwork(ctx context.Context, client calls.Client, name string, policy netpolicy.Policy) error {
	rules, err := policy.Update(g.Internet)
	if err != nil {
		return err
	}
	return g.change(ctx, client, name, func(b Sandbox, box *calls.Sandbox) error {
		if _, err := box.SetNetwork(ctx, proto.NetworkRequest{Allow: rules}); err != nil {
			return err
		}
		b.Network = policy
		return g.save(ctx, b.Record, time.Time{})
	})
}
