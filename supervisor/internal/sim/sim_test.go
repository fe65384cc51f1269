package sim

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the simulation's first seed, or 0 for a random one")
	// The default is small because the race detector makes a crash many times slower.
	crashes = flag.Int("crashes", 4, "how many crashes to simulate, over as many seeds as that takes")
)

const (
	crashesPerSeed = 20
	crashCount     = "the supervisor crashes"
	// restLimit is how long a world has to come to rest. It is longer than the longest stall and the deadline after it.
	restLimit = 15 * time.Minute
)

// counts says how often each thing happened, over all seeds.
type counts struct {
	mu sync.Mutex
	of map[string]int
}

func (c *counts) add(what string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.of[what]++
}

func TestSimulation(t *testing.T) {
	first, seeds := *firstSeed, uint64((*crashes+crashesPerSeed-1)/crashesPerSeed)
	if first == 0 {
		first = 1 + rand.Uint64N(1e12)
	}
	counts := &counts{of: map[string]int{}}
	t.Cleanup(func() {
		report := fmt.Sprintf("seeds %d to %d:\n", first, first+seeds-1)
		for _, what := range slices.Sorted(maps.Keys(counts.of)) {
			report += fmt.Sprintf("%8d  %s\n", counts.of[what], what)
		}
		t.Log(report)
	})
	for seed := first; seed < first+seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			// The seed fixes every choice but the scheduler's, so a failure that needs a certain order may need a few tries.
			repeat := fmt.Sprintf("go test ./supervisor/internal/sim -run TestSimulation -count 20 -failfast -seed %d -crashes %d", seed, min(*crashes, crashesPerSeed))
			pods := newRandom(seed, "engine").chance(0.25)
			var f *faults
			inWorld(t, pods, repeat, func(w *world) fake.Hook {
				f = newFaults(w, seed, counts)
				return f.atStep
			}, func(*world) { simulate(f, pods) })
		})
	}
}

func simulate(f *faults, pods bool) {
	f.trace.add("seed %d, pods %v", f.seed, pods)
	names := []string{"a", "b", "c"}
	var users []*user
	var working sync.WaitGroup
	for _, name := range names {
		u := newUser(f, name, pods)
		users = append(users, u)
		working.Go(u.work)
	}
	takers := newPoolUser(f, pods)
	working.Go(takers.work)
	working.Go(func() { f.strikeAtAnyTime(names) })
	func() {
		defer f.calm()
		f.operate(min(*crashes, crashesPerSeed))
	}()
	working.Wait()
	f.trace.add("the faults have ended")

	if !f.Failed() {
		takers.checkAndDelete()
	}
	if !f.Failed() {
		awaitRest(f, users)
	}
	for _, u := range users {
		if !f.Failed() {
			u.checkWorkspaceAndDelete()
			u.removeForksAndSnapshots()
		}
	}
	for run, times := range f.engine.Runs() {
		if times > 1 {
			f.Errorf("the command %s of %s ran %d times", run.CommandID, run.SandboxID, times)
		}
	}
	if !f.Failed() {
		f.checkNothingIsLeft()
	}
}

// awaitRest waits until each sandbox is in a state that was wanted of it, and nothing has changed for a minute.
func awaitRest(f *faults, users []*user) {
	for began, changes := time.Now(), int64(-1); ; time.Sleep(time.Minute) {
		var unrest []string
		for _, u := range users {
			if problem := u.unrest(); problem != "" {
				unrest = append(unrest, u.name+" "+problem)
			}
		}
		if before := changes; f.changes.Load() != before {
			changes, unrest = f.changes.Load(), append(unrest, "the engine is still being changed")
		}
		if len(unrest) == 0 {
			return
		}
		if time.Since(began) > restLimit {
			f.Errorf("no rest %s after the last fault: %s", restLimit, strings.Join(unrest, "; "))
			return
		}
	}
}

// containerStates are those that go with each state in which a sandbox can rest.
var containerStates = map[proto.State][]driver.State{
	proto.StateRunning: {driver.Running},
	proto.StatePaused:  {driver.Paused},
	proto.StateStopped: {driver.Created, driver.Exited},
}

// unrest says how the sandbox differs from what was wanted, or is empty.
func (u *user) unrest() string {
	status, seen := u.look(), u.engine.State()[u.name]
	if status == nil {
		if !seen.Empty() {
			return fmt.Sprintf("is deleted, and the engine still has %+v", seen)
		}
		return ""
	}
	// A park that arrives after its rebuild was rolled back leaves the only container parked until the next start.
	if seen.Primary == nil && len(seen.Backups) > 0 {
		seen.Primary, seen.Backups = seen.Backups[0], seen.Backups[1:]
	}
	// Faults can leave a sandbox that should be up waiting for a start. checkWorkspaceAndDelete sees that one works.
	wantedUp, manual := u.wanted[proto.StateRunning] || u.wanted[proto.StatePaused], u.spec.Recover == proto.RecoverManual
	held := status.State == proto.StateQuarantined || status.State == proto.StateFailed || manual && (status.State == proto.StateCrashed || status.State == proto.StatePaused)
	switch {
	case len(seen.Backups) > 0:
		return "still has a backup container"
	case !u.cpus[u.spec.Limits.CPUs]:
		return fmt.Sprintf("has %g CPUs, and not one of %v", u.spec.Limits.CPUs, u.cpus)
	case seen.Primary != nil && seen.Primary.Limits != u.spec.Limits:
		return fmt.Sprintf("should have the limits %+v, and its container has %+v", u.spec.Limits, seen.Primary.Limits)
	case held && wantedUp:
		return ""
	case !u.wanted[status.State]:
		return fmt.Sprintf("is %s (%+v), and not one of %v", status.State, status.StateReason, u.wanted)
	case seen.Primary == nil && status.State == proto.StateStopped:
		return "" // It was stopped before its container was made.
	case seen.Primary == nil || !slices.Contains(containerStates[status.State], seen.Primary.State):
		return fmt.Sprintf("is %s, and its container is %+v", status.State, seen.Primary)
	case status.State == proto.StateRunning && status.Health != proto.Healthy && !manual:
		return fmt.Sprintf("is %s: %+v", status.Health, status.StateReason)
	}
	return ""
}

func (u *user) checkWorkspaceAndDelete() {
	if u.look() == nil {
		return
	}
	if !u.operate("start", proto.StateRunning, u.box.Start) {
		u.fail("it cannot be started")
	} else if files, ok := u.readBackup(); !ok {
		u.fail("it cannot be backed up")
	} else {
		u.compare(files, u.files)
	}
	if !u.operate("delete", proto.StateDeleted, u.box.Delete) {
		u.fail("it cannot be deleted")
	}
}

// checkNothingIsLeft is for a world whose sandboxes have all been deleted.
func (w *world) checkNothingIsLeft() {
	idle := func() stacks {
		w.client.Close()
		time.Sleep(10 * time.Second)
		return w.goroutines()
	}
	used := idle()
	if left := w.engine.State(); len(left) > 0 {
		w.Errorf("the engine still has %+v", left)
	}
	if left := w.engine.Snapshots(); len(left) > 0 {
		w.Errorf("the engine still has the snapshots %+v", left)
	}
	if copies, _ := os.ReadDir(w.supervisor.Load().disk.path("workspaces")); len(copies) > 0 {
		w.Errorf("the state directory still has copies of workspaces: %v", copies)
	}
	w.stop()
	w.restart()
	if fresh := idle(); used.count > fresh.count {
		w.Errorf("the supervisor has %d goroutines, and a fresh one has %d:\n%s", used.count, fresh.count, used)
	}
}
