package plan

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// meddle does something to a container from outside.
func (w *world) meddle(rng *rand.Rand) {
	if len(w.containers) == 0 {
		return
	}
	c := pick(rng, w.containers...)
	fault := pick(rng, "kill", "kill", "stop", "restart", "pause", "unpause", "hang", "throttle", "park", "remove", "remove volume")
	w.logf("outside: %s %s", fault, c.ID)
	switch {
	case fault == "kill":
		w.end(c, driver.End{ExitCode: 137, Signal: 9})
	case fault == "stop":
		w.end(c, driver.End{Stopped: true})
	case fault == "restart" && c.ParkedAt.IsZero():
		w.end(c, driver.End{Stopped: true})
		w.start(c)
	case fault == "pause" && c.State == driver.Running:
		c.State = driver.Paused
	case fault == "unpause" && c.State == driver.Paused:
		c.State = driver.Running
	case fault == "hang":
		c.agent = Hung
	case fault == "throttle":
		c.throttled, c.starvedAt = true, w.now
	case fault == "park" && len(w.containers) == 1:
		c.ParkedAt = w.now
	case fault == "remove":
		w.remove(c)
	case fault == "remove volume" && len(w.containers) == 1:
		w.remove(c)
		w.hasVolume, w.volume = false, 0
	}
}

func (w *world) anything(rng *rand.Rand) {
	switch n := rng.IntN(100); {
	case n < 60:
		if step := w.pass(n < 4); step.Action == Wait && n < 45 {
			w.wait(step)
		}
	case n < 67:
		w.write()
	case n < 74:
		w.meddle(rng)
	case n < 82:
		w.begin(Request{Kind: proto.OpRebuild, Rebuild: proto.RebuildRequest{Force: rng.IntN(10) == 0, Keep: pick(rng, nil, []string{"/testbed"})}})
	case n < 88:
		update := proto.UpdateRequest{Limits: proto.Limits{Memory: 1 + rng.Int64N(100)}}
		w.begin(Request{Kind: pick(rng, proto.OpStart, proto.OpStart, proto.OpStop, proto.OpPause, proto.OpUpdate), Update: update})
	case n < 90:
		w.crash()
	case n < 91:
		w.logf("reboot")
		w.reboot()
	case n < 94:
		w.down = n == 91
		w.logf("engine down: %v", w.down)
	case n < 98:
		w.breaks = pick(rng, "", "", "", "", "", "", FetchImage, Create, Start, Stop, Park, Unpark, Remove, Update, RaiseCPU, SaveWorkspace, RestoreWorkspace, SaveDir, RestoreDir)
		w.logf("broken step: %q", w.breaks)
	default:
		w.now = w.now.Add(time.Duration(rng.IntN(180)) * time.Second)
	}
}

func TestRandomFaultsConvergeAndKeepTheWorkspace(t *testing.T) {
	reached := map[proto.State]int{}
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		policy := testPolicy
		policy.KeepsFiles, policy.CrashLimit = rng.IntN(4) > 0, pick(rng, 2, 5)
		w := newWorld(t, proto.Spec{
			Limits:  proto.Limits{CPUs: 0.5},
			Storage: pick(rng, proto.StoragePersistent, proto.StorageEphemeral),
			Recover: pick(rng, proto.RecoverAuto, proto.RecoverAuto, proto.RecoverManual),
		}, policy)
		w.logf("seed %d: %s, %s, keeps files: %v", seed, w.record.Spec.Storage, w.record.Spec.Recover, policy.KeepsFiles)
		for range rng.IntN(120) {
			w.anything(rng)
			w.checkLegal()
		}

		w.logf("calm")
		w.down, w.breaks = false, ""
		w.settle()
		status := w.status()
		reached[status.State]++
		w.checkSettled(status)
		w.followHint(status)
		w.mustDo(Request{Kind: proto.OpDelete})
		if len(w.containers) > 0 || w.hasVolume || w.file != 0 || w.status().State != proto.StateDeleted {
			w.fatalf("the delete left something")
		}
	}
	for _, state := range []proto.State{
		proto.StateRunning, proto.StatePaused, proto.StateStopped, proto.StateCrashed, proto.StateQuarantined, proto.StateFailed, proto.StateMissing,
	} {
		if reached[state] == 0 {
			t.Errorf("no run ended %s, so its hint went untested", state)
		}
	}
}

// checkSettled holds that the sandbox is at its goal, unless only a person may take it there.
func (w *world) checkSettled(status Status) {
	r := &w.record
	excused := status.State == proto.StateMissing || r.Goal != Stopped && (r.Hold != nil || r.Spec.Recover == proto.RecoverManual)
	if w.request != nil || r.Rebuild != nil || string(status.State) != string(r.Goal) && !excused {
		w.fatalf("it settled as %s, and its goal is %s", status.State, r.Goal)
	}
	if c := w.primary(); r.Update != nil || r.CPULift != nil || r.Spec.Limits.CPUs != 0.5 || c != nil && c.Limits != r.Spec.Limits {
		w.fatalf("it settled with the wrong limits")
	}
}

// followHint holds that the hint leads to a running sandbox, with its workspace unless the hint says otherwise.
func (w *world) followHint(status Status) {
	wasKept := w.kept() && !w.record.Volatile()
	for step := status.Step; step != nil; step = step.Then {
		if step.Action != proto.ActionBackup { // A backup changes nothing.
			w.mustDo(Request{Kind: proto.OperationKind(step.Action), Rebuild: proto.RebuildRequest{Force: step.Force}})
		}
	}
	if state := w.status().State; state != proto.StateRunning {
		w.fatalf("the hint %q of %s led to %s", status.Hint, status.State, state)
	}
	if wasKept && (*w.place(w.container(w.facts().Current().ID)) != w.latest || strings.Contains(status.Hint, "gone")) {
		w.fatalf("the hint %q lost the workspace", status.Hint)
	}
}
