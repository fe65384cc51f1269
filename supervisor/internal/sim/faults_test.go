package sim

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

// A random is one stream of a seed's choices. Each user and each kind of step has its own, so a
// choice does not depend on the order in which the scheduler ran the others.
type random struct{ *rand.Rand }

func newRandom(seed uint64, name string) random {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	return random{rand.New(rand.NewPCG(seed, hash.Sum64()))}
}

func (r random) chance(p float64) bool { return r.Float64() < p }

// upTo favours short times, and sometimes comes close to the limit.
func (r random) upTo(limit time.Duration) time.Duration {
	x := r.Float64()
	return 1 + time.Duration(x*x*x*float64(limit))
}

func pick[T any](r random, from ...T) T { return from[r.IntN(len(from))] }

// A fault is something that goes wrong at a step of a sandbox, or at any moment. An error fails the step.
type fault struct {
	name string
	// weight is its chance at each step that changes something, in thousandths.
	weight int
	// endsRun is true if it can end a container's run, and with it a workspace in memory.
	endsRun bool
	strike  func(ctx context.Context, f *faults, r random, sandbox string) error
}

var faultKinds = []fault{
	{"the call fails", 20, true, func(_ context.Context, _ *faults, r random, _ string) error {
		return pick(r, fake.ErrDown, error(proto.CodeInternal.Errorf("the engine failed")))
	}},
	{"the call stalls", 10, true, func(ctx context.Context, _ *faults, r random, _ string) error {
		return sleep(ctx, r.upTo(pick(r, 10*time.Second, 10*time.Second, 6*time.Minute)))
	}},
	{"the container ends", 20, true, func(_ context.Context, f *faults, r random, sandbox string) error {
		pick(r, f.engine.Kill, f.engine.CrashAgent, f.engine.OOMKill)(sandbox)
		return nil
	}},
	{"the agent hangs", 3, true, func(_ context.Context, f *faults, _ random, sandbox string) error {
		f.engine.HangAgent(sandbox)
		return nil
	}},
	{"the container is paused from outside", 3, false, func(_ context.Context, f *faults, _ random, sandbox string) error {
		f.engine.Pause(sandbox)
		return nil
	}},
	{"the agent is starved of CPU", 3, true, func(_ context.Context, f *faults, r random, sandbox string) error {
		f.engine.Starve(sandbox, r.upTo(2*time.Minute))
		f.after(r.upTo(3*time.Minute), func() { f.engine.Starve(sandbox, 0) })
		return nil
	}},
	{"the engine is lost", 3, true, func(_ context.Context, f *faults, r random, _ string) error {
		f.engine.Down()
		liveRestore := r.chance(0.5)
		f.after(r.upTo(3*time.Minute), func() {
			f.trace.add("the engine is back, with live restore %v", liveRestore)
			f.disturb("")
			f.engine.Up(liveRestore)
		})
		return nil
	}},
	{"the host reboots", 3, true, func(_ context.Context, f *faults, _ random, _ string) error {
		f.disturb("")
		f.crash()
		f.engine.Reboot()
		return fake.ErrCrashed
	}},
}

// changingCalls are the steps at which a fault matters most. Faults are rarer at all others.
var changingCalls = []string{
	"Create", "Start", "Stop", "Pause", "Unpause", "Park", "Unpark", "Remove", "RemoveVolume", "Update", "Commit", "Pull", "ReadArchive", "WriteArchive", "WriteArchive entry",
	"TakeSnapshot", "UnnameSnapshot", "RemoveSnapshot", "RemoveGeneration",
	string(proto.RouteExec.Name), "exec_stream start", string(proto.RouteDetach.Name), string(proto.RouteWriteFile.Name), string(proto.RouteUpload.Name), string(proto.RouteDownload.Name),
}

// faults decides what goes wrong in one seed's world.
type faults struct {
	*world
	seed uint64
	// kinds are the faults of this seed. Each seed leaves some out, so that no fault always hides another.
	kinds       []fault
	crashChance float64
	counts      *counts

	// stormy ends when no more faults are to come, and timed counts those that have yet to be undone.
	stormy context.Context
	calm   context.CancelFunc
	timed  sync.WaitGroup
	// changes counts the driver's calls that changed something.
	changes atomic.Int64
	// filled is true once the disk has been full.
	filled atomic.Bool

	mu      sync.Mutex
	streams map[fake.Step]random
	// disturbances counts the faults that could have ended a run, by sandbox. The empty name stands for all.
	disturbances map[string]int
}

func newFaults(w *world, seed uint64, counts *counts) *faults {
	r := newRandom(seed, "faults")
	f := &faults{world: w, seed: seed, counts: counts, crashChance: pick(r, 0.02, 0.05, 0.1), streams: map[fake.Step]random{}, disturbances: map[string]int{}}
	f.kinds = slices.DeleteFunc(slices.Clone(faultKinds), func(fault) bool { return r.chance(0.4) })
	f.stormy, f.calm = context.WithCancel(context.Background())
	return f
}

// randomFor returns a generator for one occurrence of a step.
func (f *faults) randomFor(step fake.Step) random {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, known := f.streams[step]; !known {
		f.streams[step] = newRandom(f.seed, fmt.Sprint(step))
	}
	return newRandom(f.streams[step].Uint64(), "")
}

// atStep is the world's hook.
func (f *faults) atStep(ctx context.Context, step fake.Step) error {
	r, scale := f.randomFor(byPool(step)), 0.05
	if slices.Contains(changingCalls, step.Call) {
		if scale = 1; step.Done && !step.Agent {
			f.changes.Add(1)
			f.trace.add("  %s: %s", step.Sandbox, step.Call)
		}
	}
	if step.Call == commitCall {
		scale = 0.1
	} else if err := sleep(ctx, r.upTo(pick(r, time.Millisecond, 100*time.Millisecond))); err != nil {
		return err
	}
	if f.stormy.Err() != nil {
		return nil
	}
	where := fmt.Sprintf("%s %s of %q", map[bool]string{false: "before", true: "after"}[step.Done], step.Call, step.Sandbox)
	if r.chance(f.crashChance * scale) {
		f.trace.add("FAULT %s: the supervisor crashes", where)
		f.crash()
		// A call that was on its way may still arrive, even after the next supervisor has started.
		if step.Call == commitCall || r.chance(0.5) {
			return fake.ErrCrashed
		}
		time.Sleep(r.upTo(time.Second))
		return nil
	}
	for _, kind := range f.kinds {
		if step.Call != commitCall && r.chance(float64(kind.weight)/1000*scale) {
			return f.strike(ctx, kind, r, step.Sandbox, where)
		}
	}
	return nil
}

func (f *faults) strike(ctx context.Context, kind fault, r random, sandbox, where string) error {
	f.trace.add("FAULT %s: %s", where, kind.name)
	f.counts.add(kind.name)
	if kind.endsRun {
		f.disturb(sandbox)
		defer f.disturb(sandbox)
	}
	return kind.strike(ctx, f, r, sandbox)
}

// strikeAtAnyTime causes the faults that need no step, so they also come while the supervisor is down or idle.
func (f *faults) strikeAtAnyTime(sandboxes []string) {
	r := newRandom(f.seed, "any time")
	for len(f.kinds) > 0 && sleep(f.stormy, r.upTo(2*time.Minute)) == nil {
		if kind := pick(r, f.kinds...); kind.name != "the call fails" && kind.name != "the call stalls" {
			sandbox := pick(r, sandboxes...)
			_ = f.strike(f.stormy, kind, r, sandbox, fmt.Sprintf("in %q", sandbox))
		}
	}
}

// after undoes a fault after a time, or sooner if the faults end.
func (f *faults) after(d time.Duration, undo func()) {
	f.timed.Go(func() {
		_ = sleep(f.stormy, d)
		undo()
	})
}

func (f *faults) disturb(sandbox string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.disturbances[sandbox]++
}

func (f *faults) disturbed(sandbox string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.disturbances[sandbox] + f.disturbances[""]
}

// operate restarts the supervisor until it has crashed so many times, and causes the faults of its disk.
// It returns with a supervisor that is up, on a disk that has room.
func (f *faults) operate(crashes int) {
	r := newRandom(f.seed, "operator")
	fillsDisk, damagesRecord, full := r.chance(0.5), r.chance(0.4), false
	for next := time.After(r.upTo(time.Minute)); crashes > 0 && !f.Failed(); {
		s := f.supervisor.Load()
		select {
		case <-s.down:
			crashes--
			f.counts.add(crashCount)
			left := f.bury()
			time.Sleep(r.upTo(pick(r, time.Second, time.Second, time.Second, time.Minute)))
			f.start(left)
		case <-s.returned:
			if s.process.Crashed() {
				continue
			}
			if f.trace.add("the supervisor failed: %v", s.err); !full {
				f.Errorf("the supervisor failed on a disk that has room: %v", s.err)
			}
			f.counts.add("a full disk keeps the supervisor from starting")
			left := f.bury()
			f.check(left.resize(diskSize))
			f.start(left)
			full = false
		case <-next:
			next = time.After(r.upTo(90 * time.Second))
			switch {
			case full:
				f.trace.add("the disk has room again")
				f.check(s.disk.resize(diskSize))
				full = false
			case fillsDisk && r.chance(0.4):
				f.note("the disk is full")
				f.filled.Store(true)
				f.fillDisk()
				full = true
			case damagesRecord && r.chance(0.6):
				f.note("record.db is damaged")
				from := r.Float64()
				f.damageRecord(from, from+r.Float64()*r.Float64())
			case r.chance(0.1):
				f.note("the supervisor is stopped in order")
				f.stop()
				f.restart()
			}
		}
	}
	f.calm()
	f.timed.Wait()
	// A last step may have crashed it, and it may be failing to start on a full disk.
	left := f.bury()
	f.check(left.resize(diskSize))
	f.start(left)
}

func (f *faults) note(fault string) {
	f.trace.add("FAULT: %s", fault)
	f.counts.add(fault)
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
