package docker

import (
	"context"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// archiveGrace is how long a call waits for an open archive, which lets a small download finish.
const archiveGrace = 2 * time.Second

// openArchives keeps calls away from containers whose files are being read. Docker locks a container
// until its archive is closed: each other call on it hangs, and even its exit goes unnoticed.
type openArchives struct {
	mu         sync.Mutex
	containers map[string]*containerUse
}

// A containerUse is either calls that are under way or one open archive.
type containerUse struct {
	calls int
	// shared is set once a second call has joined the first.
	shared  bool
	archive *openArchive
	// ended is closed when the last call returns, or the archive is closed.
	ended chan struct{}
}

type openArchive struct {
	// inspected is the container as the archive found it. The lock keeps it so.
	inspected container.InspectResponse
	cancel    context.CancelCauseFunc
}

// tryCall counts a call on a container until done is called. If an archive is open, done is nil.
func (a *openArchives) tryCall(id string) (done func(), use *containerUse) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch use = a.containers[id]; {
	case use == nil:
		use = &containerUse{ended: make(chan struct{})}
		a.containers[id] = use
	case use.archive != nil:
		return nil, use
	default:
		use.shared = true
	}
	use.calls++
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if use.calls--; use.calls == 0 {
			close(use.ended)
			delete(a.containers, id)
		}
	}, use
}

// open waits until nothing else uses the container, and then keeps it for an archive until ctx ends.
// cancel must end ctx.
func (a *openArchives) open(ctx context.Context, cancel context.CancelCauseFunc, id string, ask func() (container.InspectResponse, error)) error {
	for {
		done, use := a.tryCall(id)
		if done != nil {
			inspected, err := ask()
			if err == nil && a.handOver(use, &openArchive{inspected, cancel}) {
				context.AfterFunc(ctx, done)
				return nil
			}
			if done(); err != nil {
				return err
			}
		}
		select {
		case <-use.ended:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// handOver gives a use to an archive, unless another call has shared it and so may have changed the container.
func (a *openArchives) handOver(use *containerUse, archive *openArchive) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !use.shared {
		use.archive = archive
	}
	return !use.shared
}

// inspect calls ask, or answers at once with what an open archive found.
func (a *openArchives) inspect(id string, ask func() (container.InspectResponse, error)) (container.InspectResponse, error) {
	done, use := a.tryCall(id)
	if done == nil {
		return use.archive.inspected, nil
	}
	defer done()
	return ask()
}

// exclude keeps archives of a container closed until done is called. It cuts off one that outlasts the grace.
func (a *openArchives) exclude(ref driver.Ref, verb string) (done func()) {
	for graceEnd := time.Now().Add(archiveGrace); ; {
		done, use := a.tryCall(ref.ID)
		if done != nil {
			return done
		}
		select {
		case <-use.ended:
		case <-time.After(time.Until(graceEnd)):
			use.archive.cancel(archiveCutOff(ref, "the supervisor had to "+verb+" its container"))
			<-use.ended
		}
	}
}

// excludeOrFail is exclude for a call that matters less than the archive does.
func (a *openArchives) excludeOrFail(ctx context.Context, ref driver.Ref, verb string) (done func(), err error) {
	for graceEnd := time.After(archiveGrace); ; {
		done, use := a.tryCall(ref.ID)
		if done != nil {
			return done, nil
		}
		select {
		case <-use.ended:
		case <-graceEnd:
			return nil, proto.CodeBusy.Errorf("cannot %s %s: %w", verb, ref.Sandbox, driver.ErrBusy).WithHint("try again when that has ended")
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func archiveCutOff(ref driver.Ref, why string) error {
	return proto.CodeBackupFailed.Errorf("cannot read the rest of the files of %s: %s", ref.Sandbox, why).WithHint("read them again")
}
