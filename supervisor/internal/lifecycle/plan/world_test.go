package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

var testPolicy = Policy{
	PauseGrace: time.Minute, PendingDeadline: 2 * time.Minute, Backoff: time.Second, MaxBackoff: 30 * time.Second,
	CrashLimit: 5, StableAfter: time.Minute, KeepsFiles: true, HostCPUs: 8,
}

// A world is a model of an engine and of the loop that drives it. A workspace is a number that grows with each write.
type world struct {
	t      *testing.T
	policy Policy
	now    time.Time
	trace  []string

	down       bool
	boot       int
	containers []*modelContainer
	hasVolume  bool
	// volume and file hold workspaces, as containers do. latest is the one that must not be lost.
	volume, file, latest int
	// keptFile is the copy of a directory that a rebuild keeps.
	keptFile int
	// breaks makes each step of one kind fail.
	breaks Action

	record Record
	saved  []byte
	// request is the operation under way, and failure how the last one ended.
	request *Request
	failure *proto.Error
}

type modelContainer struct {
	driver.Container
	workspace int
	// keptDir is a directory outside the workspace. Each write changes it too.
	keptDir   int
	agent     AgentState
	wedged    bool
	readiness Readiness
	// throttled is what its cgroup shows.
	throttled bool
	starvedAt time.Time
}

func newWorld(t *testing.T, s proto.Spec, policy Policy) *world {
	s.Name = "box"
	w := &world{t: t, policy: policy, now: time.Unix(1e9, 0), record: Record{Spec: s}}
	w.record.Resume(policy, w.now)
	w.mustDo(Request{Kind: proto.OpCreate})
	w.write()
	return w
}

func (w *world) logf(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf(format, args...))
}

func (w *world) fatalf(format string, args ...any) {
	w.t.Helper()
	record, _ := json.Marshal(w.record)
	w.t.Fatalf("%s\n%s\n%s", strings.Join(w.trace, "\n"), record, fmt.Sprintf(format, args...))
}

func (w *world) facts() Facts {
	w.now = w.now.Add(time.Millisecond)
	if w.down {
		return Facts{Now: w.now, Err: proto.CodeEngineUnreachable}
	}
	var containers []*driver.Container
	for _, c := range w.containers {
		seen := c.Container
		containers = append(containers, &seen)
	}
	f := Facts{Now: w.now, Observation: driver.Gather(containers, nil, "")["box"]}
	f.Boot = fmt.Sprint(w.boot)
	if w.hasVolume {
		f.Volume = &driver.Volume{}
	}
	if c := f.Current(); is(c, driver.Running) {
		model := w.container(c.ID)
		f.Agent, f.Readiness, f.Throttled = model.agent, model.readiness, model.throttled
		f.StarvedAt = model.starvedAt
	}
	return f
}

func (w *world) container(id string) *modelContainer {
	return w.containers[slices.IndexFunc(w.containers, func(c *modelContainer) bool { return c.ID == id })]
}

func (w *world) primary() *modelContainer {
	for _, c := range w.containers {
		if c.ParkedAt.IsZero() {
			return c
		}
	}
	return nil
}

func (w *world) status() Status { return w.record.Status(w.facts()) }

// place is where commands in c find the workspace.
func (w *world) place(c *modelContainer) *int {
	if w.record.Spec.Storage == proto.StorageEphemeral {
		return &c.workspace
	}
	return &w.volume
}

// write is a command, which the supervisor lets through only to a running sandbox.
func (w *world) write() {
	w.record.Notice(w.facts())
	if c := w.primary(); c != nil && c.State == driver.Running && w.status().State == proto.StateRunning {
		if *w.place(c) != w.latest && w.kept() && len(w.containers) == 1 {
			w.fatalf("it runs with workspace %d, while %d is elsewhere", *w.place(c), w.latest)
		}
		w.latest++
		*w.place(c), c.keptDir = w.latest, w.latest
		w.logf("write %d", w.latest)
	}
}

// kept reports whether the latest workspace is anywhere.
func (w *world) kept() bool {
	return w.volume == w.latest || w.record.WorkspaceOnHost && w.file == w.latest ||
		slices.ContainsFunc(w.containers, func(c *modelContainer) bool { return c.workspace == w.latest })
}

func (w *world) end(c *modelContainer, end driver.End) {
	if live(&c.Container) {
		end.At = w.now
		c.State, c.End = driver.Exited, &end
		if !w.policy.KeepsFiles {
			c.workspace, c.keptDir = 0, 0
		}
	}
}

func (w *world) start(c *modelContainer) {
	if !live(&c.Container) {
		c.State, c.StartedAt, c.End, c.agent = driver.Running, w.now, nil, Awaited
	}
}

func (w *world) remove(c *modelContainer) {
	w.containers = slices.DeleteFunc(w.containers, func(other *modelContainer) bool { return other == c })
}

func (w *world) checkLegal() {
	if err := w.record.Validate(); err != nil {
		w.fatalf("%v", err)
	}
}

func (w *world) save() {
	w.checkLegal()
	w.saved, _ = json.Marshal(w.record)
	if !w.record.WorkspaceOnHost {
		w.file = 0
	}
	if len(w.record.KeptOnHost) == 0 {
		inContainer := slices.ContainsFunc(w.containers, func(c *modelContainer) bool { return c.keptDir >= w.keptFile })
		if w.keptFile > 0 && !inContainer && w.record.Goal != Deleted && w.record.DataLoss == "" {
			w.fatalf("the only copy of a kept directory was removed")
		}
		w.keptFile = 0
	}
}

// crash kills the supervisor, and starts another on what was saved.
func (w *world) crash() {
	w.logf("supervisor killed")
	w.record = Record{}
	if err := json.Unmarshal(w.saved, &w.record); err != nil {
		w.t.Fatal(err)
	}
	w.record.Resume(w.policy, w.now)
}

func (w *world) begin(req Request) {
	f := w.facts()
	if w.request != nil || f.Err != nil || w.record.Goal == Deleted {
		return
	}
	w.record.Notice(f)
	req.Operation = fmt.Sprint("op", len(w.trace))
	req.Why.Code = cmp.Or(req.Why.Code, proto.ReasonStoppedByUser)
	w.failure = w.record.Begin(req, f)
	w.logf("request %s %+v: %v", req.Kind, req.Rebuild, w.failure)
	if w.failure == nil {
		w.request = &req
		w.save()
	}
}

// pass is one pass of the loop. If killed, the supervisor dies between a step and its record.
func (w *world) pass(killed bool) Step {
	f := w.facts()
	if outage := w.record.Notice(f); outage != nil {
		w.logf("noticed %s", outage.Reason.Code)
	}
	wasKept := w.kept()
	if w.request != nil {
		if ended, failure := w.record.Outcome(w.request.Kind, f); ended {
			w.logf("%s ended: %v", w.request.Kind, failure)
			w.request, w.failure = nil, failure
			w.save()
		}
	}
	step := w.record.Next(f)
	r := &w.record
	// Only a request may give a workspace up, or the nature of one that ends with its container.
	excused := r.Goal == Deleted || r.Rebuild != nil && r.Rebuild.Force || r.Volatile() && r.Rebuild == nil && (step.Action == Stop || step.Action == Kill)
	if step.Action == Wait || r.Rebuild != nil && !r.Rebuild.RollingBack {
		w.save()
	}
	if step.Action != Wait {
		err := w.apply(step)
		w.logf("%s %v: %v", step.Action, idOf(step.Container), err)
		if killed {
			if step.Action == SaveDir {
				w.keptFile = 0 // No record names the copy.
			}
			w.crash()
		} else {
			moving := r.Replacing()
			if r.After(step, err, f); moving {
				w.save()
			}
		}
	}
	if wasKept && !w.kept() && !excused {
		w.fatalf("the only copy of the workspace was removed")
	}
	return step
}

func idOf(c *driver.Container) string {
	if c == nil {
		return ""
	}
	return c.ID
}

func (w *world) apply(step Step) error {
	if step.Action == w.breaks {
		return proto.CodeStartFailed.Errorf("broken")
	}
	var c *modelContainer
	if step.Container != nil {
		c = w.container(step.Container.ID)
	}
	switch step.Action {
	case Create:
		if w.primary() != nil {
			w.fatalf("a create over a primary container")
		}
		c = &modelContainer{Container: driver.Container{Ref: driver.Ref{Sandbox: "box", ID: fmt.Sprint("c", len(w.trace))}, State: driver.Created}}
		c.Settings, c.Limits = step.Settings, step.Settings.Spec.Limits
		w.containers, w.hasVolume = append(w.containers, c), w.record.Spec.Storage != proto.StorageEphemeral
	case Start:
		if c.wedged {
			return proto.CodeStartFailed.Errorf("cannot start: %w", driver.ErrWedged)
		}
		w.start(c)
	case Update, RaiseCPU, RestoreCPU:
		if c != nil {
			c.Limits = step.Settings.Spec.Limits
		}
	case Stop, Kill:
		w.end(c, driver.End{Stopped: true})
	case Pause:
		c.State = driver.Paused
	case Unpause:
		c.State = driver.Running
	case Park:
		c.ParkedAt = step.At
	case Unpark:
		c.ParkedAt = time.Time{}
	case Remove:
		w.remove(c)
	case RemoveVolume:
		w.hasVolume, w.volume = false, 0
	case SaveWorkspace:
		w.file = c.workspace
	case RestoreWorkspace:
		c.workspace = w.file
	case SaveDir:
		if w.policy.KeepsFiles && live(&c.Container) {
			w.fatalf("a directory is copied while commands can still write to it")
		}
		w.keptFile = c.keptDir
	case RestoreDir:
		c.keptDir = w.keptFile
	case Confirm:
		if len(w.record.KeptOnHost) > 0 && c.keptDir != w.keptFile {
			w.fatalf("it is confirmed with the directory %d, while %d was kept", c.keptDir, w.keptFile)
		}
	case FetchImage, Pull, Wait, FinishRebuild, FinishRollBack:
	}
	return nil
}

// wait lets the next thing happen that the loop waits for, and reports whether there was one.
func (w *world) wait(step Step) bool {
	for _, c := range w.containers {
		if c.State == driver.Running && c.agent == Awaited {
			c.agent = Answering
			return true
		}
	}
	w.now = later(w.now, step.At)
	return !step.At.IsZero()
}

// settle runs the loop until it has nothing left to do, and returns the steps that it took.
func (w *world) settle() (actions []Action) {
	w.t.Helper()
	for range 100 {
		step := w.pass(false)
		if step.Action != Wait {
			actions = append(actions, step.Action)
		} else if !w.wait(step) {
			return actions
		}
	}
	w.fatalf("the plan does not converge")
	return nil
}

func (w *world) do(req Request) []Action {
	w.t.Helper()
	w.begin(req)
	actions := w.settle()
	if w.request != nil {
		w.fatalf("the %s never ends", req.Kind)
	}
	return actions
}

func (w *world) mustDo(req Request) []Action {
	w.t.Helper()
	actions := w.do(req)
	if w.failure != nil {
		w.fatalf("the %s failed: %v", req.Kind, w.failure)
	}
	return actions
}

func (w *world) reboot() {
	w.boot++
	for _, c := range w.containers {
		w.end(c, driver.End{ExitCode: 255})
	}
	w.crash()
}
