package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

// exec runs a command that writes a file that is named for its id, and prints its id.
func (u *user) exec() {
	id := u.fresh("cmd")
	c := proto.ExecRequest{ID: id, Script: fmt.Sprintf("sleep %.3f; echo %s >> %[2]s; echo %[2]s", u.upTo(5*time.Second).Seconds(), id)}
	u.commands = append(u.commands, c)
	if u.chance(0.2) {
		// An impatient harness sends it again while the first is on its way.
		box, delay := u.client.Sandbox(u.id), u.upTo(200*time.Millisecond)
		u.background.Go(func() {
			ctx, done := u.call()
			defer done()
			time.Sleep(delay)
			_, _ = box.Exec(ctx, c)
		})
	}
	u.send(c)
}

// retryCommand favours the latest commands, which a fault is most likely to have just hit.
func (u *user) retryCommand() {
	if n := len(u.commands); n > 0 {
		u.send(pick(u.random, u.commands[n-1], pick(u.random, u.commands...)))
	}
}

func (u *user) send(c proto.ExecRequest) {
	ctx, done := u.call()
	defer done()
	if u.chance(0.15) {
		var leave context.CancelFunc
		ctx, leave = context.WithTimeout(ctx, u.upTo(time.Second))
		defer leave()
	}
	u.note("exec %s", c.ID)
	result, err := pick(u.random, u.box.Exec, u.box.Exec, u.detachAndWait, u.stream)(ctx, c)
	if err != nil {
		if u.note("exec %s: %v", c.ID, err); errors.Is(err, proto.CodeCommandConflict) {
			u.fail("the retry of %s is taken for another command: %v", c.ID, err)
		}
		return
	}
	if u.note("exec %s %s %s", c.ID, result.Outcome, result.Message); result.Outcome != proto.OutcomeExited {
		return
	}
	u.counts.add("commands that exited")
	if result.Stdout != contentOf(c.ID) || u.runs(c.ID) == 0 {
		u.fail("%s printed %q, and ran %d times", c.ID, result.Stdout, u.runs(c.ID))
	}
	if !u.ranBeforeReset[c.ID] {
		u.acknowledged(c.ID)
	}
}

func (u *user) detachAndWait(ctx context.Context, req proto.ExecRequest) (*proto.Result, error) {
	if _, err := u.box.Detach(ctx, req); err != nil {
		return nil, err
	}
	return u.box.Wait(ctx, req.ID)
}

func (u *user) stream(ctx context.Context, req proto.ExecRequest) (*proto.Result, error) {
	stream, err := u.box.Stream(ctx, req)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	var stdout strings.Builder
	result, err := stream.Copy(&stdout, io.Discard)
	if err == nil {
		result.Stdout += stdout.String()
	}
	return result, err
}

// reuseID sends a request that differs from one that ran, under its id. It must not get that one's result.
func (u *user) reuseID() {
	if len(u.commands) == 0 {
		return
	}
	c := pick(u.random, u.commands...)
	if u.runs(c.ID) == 0 {
		return
	}
	other := c
	pick(u.random,
		func() { other.Script += "; true" }, func() { other.Cwd = "/tmp" }, func() { other.Stdin = "input" },
		func() { other.User = "1000" }, func() { other.Env = map[string]string{"KEY": "value"} })()
	ctx, done := u.call()
	defer done()
	result, err := u.box.Exec(ctx, other)
	u.note("exec %s with another request: %v", c.ID, err)
	if errors.Is(err, proto.CodeCommandConflict) {
		u.counts.add("reused ids that were refused")
	} else if err == nil && result.Outcome != proto.OutcomeLost {
		u.fail("another request with the id %s got the result %+v", c.ID, result)
	}
}

func (u *user) runs(id string) int { return u.engine.Runs()[fake.Run{SandboxID: u.id, CommandID: id}] }
