package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

// actions are what a user does to a sandbox that exists, each with its weight.
var actions = []struct {
	weight int
	do     func(*user)
}{
	{12, (*user).exec},
	{8, (*user).retryCommand},
	{3, (*user).reuseID},
	{3, (*user).upload},
	{3, (*user).backUp},
	{2, (*user).readSlowly},
	{3, (*user).restore},
	{4, (*user).start},
	{3, (*user).stop},
	{2, (*user).pause},
	{2, (*user).update},
	{7, (*user).rebuild},
	{2, (*user).fork},
	{3, (*user).reset},
	{1, (*user).remove},
}

// A user works with the sandbox of one name, and remembers what the supervisor has promised about it.
type user struct {
	*faults
	random
	name string
	box  *client.Sandbox
	pods bool
	// background counts the calls that the user does not wait for.
	background sync.WaitGroup
	serial     int
	// deleting is the id of the sandbox that the user last asked to delete.
	deleting string
	// forks are the ids of all that the user was told of.
	forks []string
	promises
}

// promises are about one sandbox, from its create to its delete.
type promises struct {
	id   string
	spec proto.Spec
	// wanted holds the states that it may come to rest in. There are several after a request whose fate is unknown.
	wanted map[proto.State]bool
	// cpus likewise holds the CPU limits that it may have.
	cpus map[float64]bool
	// files were acknowledged, so the workspace must have them. whole need not be there, but cannot be there in part.
	files, whole map[string]string
	commands     []proto.ExecRequest
	// ranBeforeReset are the commands whose files a reset may have dropped, though a retry still gets their results.
	ranBeforeReset map[string]bool
	// backup is the last that was read to its end.
	backup []byte
}

func newUser(f *faults, name string, pods bool) *user {
	return &user{faults: f, random: newRandom(f.seed, name), name: name, box: f.client.Sandbox(name), pods: pods, promises: promises{wanted: only(proto.StateDeleted)}}
}

func only(state proto.State) map[proto.State]bool { return map[proto.State]bool{state: true} }

func (u *user) note(format string, args ...any) {
	u.trace.add("%s: %s", u.name, fmt.Sprintf(format, args...))
}

func (u *user) fail(format string, args ...any) {
	u.note("FAILED: "+format, args...)
	u.Errorf("%s: %s", u.name, fmt.Sprintf(format, args...))
}

// fresh returns a name that this user has not used.
func (u *user) fresh(prefix string) string {
	u.serial++
	return fmt.Sprint(prefix, u.serial)
}

// callLimit is longer than any stall, so a call that takes as long is stuck.
const callLimit = time.Hour

var errStuck = errors.New("the call had no answer in an hour")

// call returns the context of one call.
func (u *user) call() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), callLimit, errStuck)
	return ctx, func() {
		if cancel(); errors.Is(context.Cause(ctx), errStuck) {
			u.fail("%v", errStuck)
		}
	}
}

// persist makes a call again until a supervisor answers it.
func persist[T any](u *user, call func(context.Context) (T, error)) (T, error) {
	ctx, done := u.call()
	defer done()
	for {
		answer, err := call(ctx)
		if !errors.Is(err, proto.CodeUnreachable) || sleep(ctx, 300*time.Millisecond) != nil {
			return answer, err
		}
	}
}

func (u *user) work() {
	defer u.background.Wait()
	total := 0
	for _, action := range actions {
		total += action.weight
	}
	for sleep(u.stormy, u.upTo(3*time.Second)) == nil {
		status := u.look()
		switch {
		case status == nil:
			u.create()
		case status.State != proto.StateRunning && u.chance(0.4):
			u.start()
		default:
			n := u.IntN(total)
			for _, action := range actions {
				if n -= action.weight; n < 0 {
					action.do(u)
					break
				}
			}
		}
	}
}

// look returns the sandbox's status, or nil if there is none. It fails if the sandbox was lost.
func (u *user) look() *proto.Sandbox {
	status, err := persist(u, u.box.Status)
	switch {
	case errors.Is(err, proto.CodeSandboxNotFound) || err == nil && status.State == proto.StateDeleted:
		if !u.wanted[proto.StateDeleted] {
			u.fail("the sandbox is gone, and nobody deleted it")
		}
		u.promises = promises{wanted: only(proto.StateDeleted)}
		return nil
	case err != nil:
		u.fail("no status: %v", err)
		return nil
	case status.ID == u.deleting && u.filled.Load():
		// A delete on a full disk warns that a crash would forget it. The sandbox then comes back, whole or missing.
		u.counts.add("deletes that were repeated after a full disk")
		time.Sleep(time.Second)
		u.remove()
		return u.look()
	case status.State == proto.StateMissing:
		u.fail("the sandbox is missing, and nobody removed its container: %s", status.StateReason.Message)
	case u.id != "" && status.ID != u.id:
		u.fail("its id changed from %s to %s", u.id, status.ID)
	}
	u.id, u.spec = status.ID, status.Spec
	return status
}

// volatile reports whether the workspace ends with each run.
func (u *user) volatile() bool {
	return len(u.spec.Tmpfs) > 0 || u.pods && u.spec.Storage == proto.StorageEphemeral
}

// operate submits an operation that leads to goal, follows it to its end, and reports whether it succeeded.
func (u *user) operate(what string, goal proto.State, submit func(context.Context, ...client.OperationOption) (*proto.Operation, error)) bool {
	u.note("%s", what)
	ctx, done := u.call()
	op, err := submit(ctx, client.NoWait())
	done()
	if err != nil {
		u.note("%s: %v", what, err)
		u.wanted[goal] = u.wanted[goal] || errors.Is(err, proto.CodeUnreachable)
		return false
	}
	u.wanted[goal] = true
	unrecorded := isUnrecorded(op)
	// Sometimes the next request comes while this one is still in the queue.
	if goal != proto.StateDeleted && (op.Kind != proto.OpRebuild || !u.volatile()) && u.stormy.Err() == nil && u.chance(0.2) {
		return false
	}
	for id, began := op.ID, time.Now(); !op.State.Ended(); time.Sleep(time.Millisecond) {
		op, err = persist(u, func(ctx context.Context) (*proto.Operation, error) {
			return u.client.Operation(ctx, id, time.Minute)
		})
		if unrecorded && errors.Is(err, proto.CodeOperationNotFound) {
			return false
		}
		if err != nil || time.Since(began) > callLimit {
			u.fail("the operation %s was acknowledged, and now is %+v: %v", id, op, err)
			return false
		}
	}
	if u.note("%s %s: %v", what, op.State, op.Error); op.State != proto.OpSucceeded || isUnrecorded(op) {
		return false
	}
	u.counts.add("operations that succeeded")
	if goal != sameState {
		u.wanted = only(goal)
	}
	return true
}

// isUnrecorded reports whether an operation warns that a crash would forget it, as on a full disk.
func isUnrecorded(op *proto.Operation) bool {
	return slices.ContainsFunc(op.Warnings, func(warning string) bool { return strings.Contains(warning, "not recorded") })
}

func (u *user) create() {
	spec := proto.Spec{
		Name: u.name, Image: pick(u.random, fake.Image, fake.Image, fake.RemoteImage),
		Storage: pick(u.random, proto.StoragePersistent, proto.StorageEphemeral),
		Recover: pick(u.random, proto.RecoverAuto, proto.RecoverAuto, proto.RecoverManual),
		Limits:  proto.Limits{CPUs: 0.1, Disk: pick[int64](u.random, 0, 0, 1<<30)},
	}
	if spec.Storage == proto.StorageEphemeral && u.chance(0.3) {
		spec.Tmpfs = []proto.Tmpfs{{Path: proto.Workspace, Size: 1 << 20}}
	}
	if u.chance(0.2) {
		spec.HealthCommand = "true"
	}
	u.files, u.whole, u.cpus = map[string]string{}, map[string]string{}, map[float64]bool{spec.Limits.CPUs: true}
	u.operate(fmt.Sprintf("create %s, tmpfs %v, recover %s", spec.Storage, spec.Tmpfs, spec.Recover), proto.StateRunning,
		func(ctx context.Context, options ...client.OperationOption) (*proto.Operation, error) {
			return u.client.Create(ctx, spec, options...)
		})
}

func (u *user) start() { u.operate("start", proto.StateRunning, u.box.Start) }
func (u *user) stop()  { u.operate("stop", proto.StateStopped, u.box.Stop) }
func (u *user) pause() { u.operate("pause", proto.StatePaused, u.box.Pause) }

func (u *user) remove() {
	u.deleting = cmp.Or(u.id, u.deleting)
	u.operate("delete", proto.StateDeleted, u.box.Delete)
}

// sameState is the goal of an operation that changes no state.
const sameState proto.State = ""

func (u *user) update() {
	req := proto.UpdateRequest{Limits: proto.Limits{CPUs: pick(u.random, 0.05, 0.1, 0.2)}, Labels: map[string]string{"round": u.fresh("")}}
	u.cpus[req.Limits.CPUs] = true
	if u.operate(fmt.Sprint("update ", req.Limits.CPUs), sameState, func(ctx context.Context, options ...client.OperationOption) (*proto.Operation, error) {
		return u.box.Update(ctx, req, options...)
	}) {
		u.cpus = map[float64]bool{req.Limits.CPUs: true}
	}
}

func (u *user) rebuild() {
	req := proto.RebuildRequest{Image: pick(u.random, "", fake.Image, fake.RemoteImage, fake.BrokenImage, "absent")}
	if u.chance(0.2) {
		req.Keep = []string{"/tmp"}
	}
	rebuild := func() {
		u.operate(fmt.Sprintf("rebuild on %q, keeping %v", req.Image, req.Keep), proto.StateRunning, func(ctx context.Context, options ...client.OperationOption) (*proto.Operation, error) {
			return u.box.Rebuild(ctx, req, options...)
		})
	}
	if !u.volatile() {
		rebuild()
		return
	}
	// Even a workspace in memory must come through a rebuild, whatever becomes of the supervisor, unless a fault ends a run.
	disturbed := u.disturbed(u.name)
	if !u.operate("start", proto.StateRunning, u.box.Start) {
		return
	}
	name, written := u.writeFile()
	rebuild()
	if !written || !u.operate("start", proto.StateRunning, u.box.Start) {
		return
	}
	if files, ok := u.readBackup(); ok && u.disturbed(u.name) == disturbed {
		u.compare(files, map[string]string{name: contentOf(name)})
	}
}
