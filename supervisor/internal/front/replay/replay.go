// Package replay runs a history again in a fresh sandbox, and compares each step with its record.
//
// It makes its calls as any caller does, and knows the original only from its
// export, so it cannot act on it. Steps begin in the recorded order. A command is waited
// for at the point where it had ended in the record, so commands that overlapped do again.
package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

const (
	// maxPause bounds the pause that is kept between two steps while a command runs in the background.
	maxPause = 5 * time.Second
	// A step gets slowdown times as long as it took, and margin on top.
	slowdown = 10
	margin   = time.Minute
	// lostMargin is for a command under which the sandbox died, and which may well have no end of its own.
	lostMargin = 5 * time.Second
	// longestStep keeps a made-up duration from overflowing.
	longestStep = 30 * 24 * time.Hour
)

// Run replays export through c. It leaves the fresh sandbox for inspection.
func Run(ctx context.Context, c calls.Client, export *Export, q proto.ReplayQuery) (*proto.Replay, error) {
	p, err := newPlan(export, q, time.Now())
	if err != nil {
		return nil, err
	}
	p.pinImages(ctx, c)
	report := &proto.Replay{Steps: make([]proto.ReplayStep, len(p.steps))}
	if !q.DryRun {
		op, err := c.Create(ctx, p.spec, proto.OperationQuery{})
		if errors.Is(err, proto.CodeSnapshotNotFound) {
			return nil, proto.CodeSnapshotNotFound.Errorf("cannot replay %s: it started from the snapshot %s, which this host does not have", p.spec.ReplayOf, p.spec.From).
				WithHint("replay it where a sandbox still uses that snapshot; one that `bulkhead snapshot create` has named stays until it is removed")
		}
		if err != nil {
			return nil, fmt.Errorf("cannot make a sandbox to replay in: %w", err)
		}
		report.Sandbox = op.Sandbox
		if err := (&runner{box: c.Sandbox(op.SandboxID), plan: p, limits: p.spec.Limits}).run(ctx, p.steps); err != nil {
			return nil, fmt.Errorf("cannot finish the replay in %s: %w", op.Sandbox, err)
		}
	}
	for i, s := range p.steps {
		if report.Steps[i] = s.report; s.report.Verdict == proto.VerdictDiffers && report.FirstDifference == nil {
			report.FirstDifference = &report.Steps[i]
		}
	}
	report.Warnings = p.warnings
	return report, nil
}

type runner struct {
	box  *calls.Sandbox
	plan *plan
	// limits are those that the original had at the latest step.
	limits proto.Limits
	// running holds the commands that have been started and not yet waited for.
	running []*step
	// down is true if the sandbox may need a start before the next step.
	down bool
}

func (r *runner) run(ctx context.Context, steps []*step) error {
	var last, lastBegan time.Time
	for _, s := range steps {
		if s.report.Verdict == proto.VerdictSkipped {
			continue
		}
		r.collect(ctx, func(c *proto.Call) bool { return endedBefore(c, s.call) })
		if len(r.running) > 0 {
			select {
			case <-time.After(min(s.call.Time.Sub(last), maxPause) - time.Since(lastBegan)):
			case <-ctx.Done():
			}
		}
		if s.afterInterruption {
			if err := r.stop(ctx); err != nil {
				return err
			}
		}
		if r.down && s.call.Kind != proto.CallLifecycle {
			if _, err := r.box.Start(ctx, proto.OperationQuery{}); err != nil {
				return err
			}
			r.down = false
		}
		if err := r.restoreLimits(ctx, s); err != nil {
			r.plan.warn("from step %d on, the replay lacks the limits that the original had: %v", s.call.Seq, err)
		}
		last, lastBegan = s.call.Time, time.Now()
		if r.begin(ctx, s); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	r.collect(ctx, func(*proto.Call) bool { return true })
	return ctx.Err()
}

// stop leaves no command running. Those that have a recorded result are compared first.
func (r *runner) stop(ctx context.Context) error {
	r.collect(ctx, func(*proto.Call) bool { return true })
	r.running, r.down = nil, true
	return only(r.box.Stop(ctx, proto.OperationQuery{}))
}

// endedBefore reports whether a command had ended when next began. Its duration was rounded up
// to a millisecond, within which the benefit of the doubt goes to the likelier order: a
// caller waits for one command before the next, but sends input and signals to one that runs.
func endedBefore(command, next *proto.Call) bool {
	end := command.Time.Add(command.Duration.Duration())
	if next.Kind != proto.CallCommand && next.Route != proto.RouteInterruptSession.Name {
		end = end.Add(-time.Millisecond)
	}
	return !end.After(next.Time)
}

func (r *runner) begin(ctx context.Context, s *step) {
	ctx, cancel := context.WithTimeout(ctx, allowance(s.call))
	defer cancel()
	if s.command == nil {
		if err := s.act(ctx, r.box); err == nil && s.call.State == proto.CallPending {
			s.leaveUncompared("the record has no answer to it")
		} else {
			s.judge(compareErrors(s.call, err))
		}
		r.down = r.down || s.call.Route == proto.RouteStop.Name
		return
	}
	switch command, err := r.box.Detach(ctx, *s.command); {
	case err != nil:
		s.judge("it was refused: " + err.Error())
		r.down = errors.Is(err, proto.CodeSandboxNotRunning)
	case s.call.Result == nil:
		s.leaveUncompared("it was still running at this point of the record, so it was only started")
		r.running = append(r.running, s)
	case command.Result != nil && command.Result.ExitCode == nil:
		r.compare(s, command.Result)
	default:
		r.running = append(r.running, s)
	}
}

// collect waits for the running commands that are due, and compares their results.
func (r *runner) collect(ctx context.Context, due func(*proto.Call) bool) {
	r.running = slices.DeleteFunc(r.running, func(s *step) bool {
		if s.call.Result == nil || !due(s.call) {
			return false
		}
		wait := allowance(s.call)
		q := proto.CommandQuery{WaitQuery: proto.WaitQuery{Wait: proto.MillisOf(wait)}, Encoding: proto.EncodingBase64}
		switch command, err := r.box.Command(ctx, s.command.ID, q); {
		case err != nil:
			s.judge("its result could not be had: " + err.Error())
			r.down = true
		case command.Result == nil:
			s.judge(fmt.Sprintf("it was still running after %s, and in the record it %s", human.Duration(wait), ending(s.call.Result)))
			_, _ = r.box.Kill(ctx, s.command.ID, proto.KillRequest{Reason: "it ran much longer than in the record"}) // Otherwise it would hold up its session.
		default:
			r.compare(s, command.Result)
		}
		return true
	})
}

func (r *runner) compare(s *step, result *proto.Result) {
	s.judge(r.plan.results(s.call.Result, result))
	r.down = r.down || result.Outcome == proto.OutcomeLost
}

func allowance(call *proto.Call) time.Duration {
	took := min(max(call.Duration.Duration(), 0), longestStep)
	if call.Kind == proto.CallExec && call.State == proto.CallLost {
		return 2*took + lostMargin
	}
	return slowdown*took + margin
}

func (s *step) judge(difference string) {
	if s.report.Verdict, s.report.Detail = proto.VerdictSame, difference; difference != "" {
		s.report.Verdict = proto.VerdictDiffers
	}
}

func (s *step) leaveUncompared(why string) {
	s.report.Verdict, s.report.Detail = proto.VerdictNotCompared, why
}
