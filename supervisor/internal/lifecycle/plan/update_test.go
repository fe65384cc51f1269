package plan

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestAnUpdateStartsFromTheLimitsInForce(t *testing.T) {
	w := newWorld(t, proto.Spec{Limits: proto.Limits{Memory: 1, PIDs: 1}, Labels: map[string]string{"kept": "1", "dropped": "1"}}, testPolicy)
	w.primary().Limits.PIDs = 2
	update := Request{Kind: proto.OpUpdate, Update: proto.UpdateRequest{
		Limits: proto.Limits{Memory: 3}, Labels: map[string]string{"added": "1"}, RemoveLabels: []string{"dropped"},
	}}
	w.breaks = Update
	if w.do(update); w.failure == nil || w.record.Spec.Limits.Memory != 1 || w.record.Spec.Labels["dropped"] == "" {
		w.fatalf("an update that the engine refused gave %v, or changed the record", w.failure)
	}
	w.breaks = ""
	w.expect(w.mustDo(update), Update)
	w.mustDo(Request{Kind: proto.OpRebuild})
	if w.primary().Limits != (proto.Limits{Memory: 3, PIDs: 2}) || !maps.Equal(w.record.Spec.Labels, map[string]string{"kept": "1", "added": "1"}) {
		w.fatalf("the new container has the limits %+v", w.primary().Limits)
	}
}

func TestAThrottledContainerGetsCPUOnlyWhileItEnds(t *testing.T) {
	w := newWorld(t, proto.Spec{Limits: proto.Limits{CPUs: 0.1}}, testPolicy)
	w.expect(w.mustDo(Request{Kind: proto.OpStop}), Stop)
	w.mustDo(Request{Kind: proto.OpStart})
	w.primary().throttled = true
	w.expect(w.mustDo(Request{Kind: proto.OpStop}), RaiseCPU, Stop, RestoreCPU)
	w.mustDo(Request{Kind: proto.OpStart})
	w.expect(w.mustDo(Request{Kind: proto.OpRebuild}), FetchImage, RaiseCPU, Stop, RestoreCPU, Park, Create, Start, Confirm, Remove, FinishRebuild)
	w.primary().throttled = true
	w.expect(w.mustDo(Request{Kind: proto.OpDelete}), RaiseCPU, Remove, RemoveVolume)
}

func TestAStarvedAgentGetsBoundedRelief(t *testing.T) {
	w := newWorld(t, proto.Spec{Limits: proto.Limits{CPUs: 0.1}}, testPolicy)
	w.primary().starvedAt = w.now
	if step := w.pass(false); step.Action != RaiseCPU || w.primary().Limits.CPUs != 2-liftMark {
		w.fatalf("the first step is %s", step.Action)
	}
	began := w.now
	if w.expect(w.settle(), RestoreCPU); w.now.Sub(began).Round(time.Second) != reliefTime || w.primary().Limits.CPUs != 0.1 {
		w.fatalf("the relief lasted %s", w.now.Sub(began))
	}
	w.primary().starvedAt = w.now
	w.expect(w.settle())

	urgent := func() Step {
		f := w.facts()
		f.Urgent, f.Throttled = true, true
		w.record.Notice(f)
		return w.record.Next(f)
	}
	if step := urgent(); step.Action != RaiseCPU || step.Settings.Spec.Limits.CPUs != testPolicy.HostCPUs-liftMark {
		w.fatalf("an overdue kill gives the step %s", step.Action)
	}
	w.pass(false)
	if w.now = w.now.Add(2 * reliefTime); urgent().Action != Wait {
		w.fatalf("the relief ended while the kill was overdue")
	}
	w.expect(w.settle(), RestoreCPU)

	w.now = w.now.Add(reliefGap)
	w.primary().starvedAt = w.now
	w.pass(false)
	w.primary().starvedAt = time.Time{}
	w.crash()
	if w.settle(); w.primary().Limits.CPUs != 0.1 || w.record.Spec.Limits.CPUs != 0.1 {
		w.fatalf("a crash of the supervisor left the limit raised")
	}
}

func TestALiftThatWasNeverSavedIsPutBack(t *testing.T) {
	w := newWorld(t, proto.Spec{Limits: proto.Limits{CPUs: 0.1}}, testPolicy)
	w.primary().Limits.CPUs = testPolicy.HostCPUs - liftMark
	if w.expect(w.settle(), RestoreCPU); w.primary().Limits.CPUs != 0.1 || w.record.Spec.Limits.CPUs != 0.1 {
		w.fatalf("the limit is %g", w.primary().Limits.CPUs)
	}
	w.primary().Limits.CPUs = testPolicy.HostCPUs
	if w.expect(w.settle()); w.record.Spec.Limits.CPUs != testPolicy.HostCPUs {
		w.fatalf("a limit that a person set is shown as %g", w.record.Spec.Limits.CPUs)
	}
}

func TestAnUpdateWaitsForTheLiftOfACrashedSupervisor(t *testing.T) {
	for _, lifting := range []bool{false, true} {
		w := newWorld(t, proto.Spec{Limits: proto.Limits{CPUs: 0.1}}, testPolicy)
		var want time.Duration
		if lifting {
			w.primary().starvedAt, want = w.now, lateCallTime
			w.pass(false)
			w.primary().starvedAt = time.Time{}
			w.pass(false) // The lift is saved when the loop waits for its end.
		}
		w.now = w.now.Add(2 * reliefTime)
		w.crash() // The call that puts the old limit back may be on its way.
		crashed := w.now
		w.mustDo(Request{Kind: proto.OpUpdate, Update: proto.UpdateRequest{Limits: proto.Limits{CPUs: 0.2}}})
		if waited := w.now.Sub(crashed).Round(time.Second); waited != want || w.primary().Limits.CPUs != 0.2 {
			w.fatalf("the limit was %g after %s, want 0.2 after %s", w.primary().Limits.CPUs, waited, want)
		}
	}
}

func TestAWaitForHealthEnds(t *testing.T) {
	for name, row := range map[string]struct {
		readiness Readiness
		want      error
		waited    time.Duration
	}{
		"ready":          {Readiness{State: Ready}, nil, 0},
		"no check":       {Readiness{State: NoCheck}, nil, 0},
		"never ready":    {Readiness{Why: "refused"}, proto.CodeDeadline, testPolicy.PendingDeadline},
		"main has ended": {Readiness{State: MainFailed, Why: "exit status 3"}, proto.CodeStartFailed, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, proto.Spec{}, testPolicy)
			w.mustDo(Request{Kind: proto.OpStop})
			w.record.Spec.WaitHealthy, w.primary().readiness = true, row.readiness
			began := w.now
			w.do(Request{Kind: proto.OpStart})
			if (w.failure == nil) != (row.want == nil) || w.failure != nil && (!errors.Is(w.failure, row.want) || !strings.Contains(w.failure.Message, row.readiness.Why)) {
				w.fatalf("the start gave %v, want %v", w.failure, row.want)
			}
			if waited := w.now.Sub(began).Round(time.Second); row.readiness.State != MainFailed && waited != row.waited {
				w.fatalf("it waited for %s, want %s", waited, row.waited)
			}
			w.expectState(proto.StateRunning, "")
		})
	}
}

func TestAnImageIsPulledOnlyWhenNeeded(t *testing.T) {
	policy := testPolicy
	policy.Pulls = true
	for pull, want := range map[proto.Pull][]Action{
		proto.PullMissing: {Create, Pull, Create},
		proto.PullAlways:  {Pull, Create},
		proto.PullNever:   {Create},
	} {
		r, f := Record{Spec: proto.Spec{Pull: pull}}, Facts{Now: time.Unix(1e9, 0)}
		r.Resume(policy, f.Now)
		_ = r.Begin(Request{Kind: proto.OpCreate}, f)
		w := world{t: t}
		var steps []Action
		for len(steps) < 10 && r.Goal == Running {
			step := r.Next(f)
			if steps = append(steps, step.Action); step.Action == Pull {
				r.After(step, nil, f)
			} else {
				r.After(step, proto.CodeImageNotFound, f)
			}
		}
		w.expect(steps, want...)
	}
}

func TestIllegalRecordsAreRefused(t *testing.T) {
	for name, r := range map[string]Record{
		"a create that nobody awaits":   {Goal: Running, Creating: true},
		"a start of a stopped sandbox":  {Goal: Stopped, StartRequested: true},
		"an answer without a container": {Goal: Running, Run: Run{AgentAnswered: true}},
		"a new container with no image": {Goal: Running, Rebuild: &Rebuild{Verified: true}},
	} {
		if r.Validate() == nil {
			t.Errorf("%s passes", name)
		}
	}
}
