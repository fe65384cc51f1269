package command

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/monitor"
	"github.com/bulkhead-sandbox/bulkhead/internal/fault"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// evidence is all that is known of a command's end.
type evidence struct {
	// refusal is why it did not start.
	refusal *proto.Error
	exit    Exit
	report  monitor.Report
	// ended is set if the agent ended it, and sentKill if a caller had it sent SIGKILL.
	ended    *ending
	sentKill bool
	// outputCut is true if the budget for output ran out.
	outputCut bool
	// unreached says what the sandbox could not reach meanwhile, and networkFailure is the verdict that would explain a failure.
	unreached      string
	networkFailure proto.NetworkVerdict
}

// interrupted reports whether the command's status comes from the agent or a caller.
func (e *evidence) interrupted() bool { return e.ended != nil || e.exit.Canceled != "" || e.sentKill }

// An ending is the agent's decision to end a command.
type ending struct {
	outcome proto.Outcome
	message string
	// limit is set if a caller had it ended to enforce that limit.
	limit proto.Limit
	// sandboxStopped is set if it was ended along with everything else.
	sandboxStopped bool
	// done is closed once its processes are gone, but for the survivors.
	done      chan struct{}
	survivors []int
}

// buildResult names what happened. The result has no output yet.
func buildResult(e *evidence) proto.Result {
	r := proto.Result{LimitsHit: []proto.Limit{}, Usage: e.report.Usage, Session: e.exit.Session}
	var meanwhile []string
	for _, hit := range e.report.Hits {
		fault.AddHit(&r, hit.Hit)
		meanwhile = append(meanwhile, hit.Message)
	}
	clauses := setOutcome(&r, e)
	// Many programs try the network and do without, so it is a fault only if the command failed.
	if r.ExitStatus() != 0 {
		r.NetworkFailure = e.networkFailure
	}
	if r.Fault = fault.OfResult(&r); r.Outcome == proto.OutcomeNotStarted {
		r.Message = r.Error.Message
		return r
	}
	if r.Session != nil && r.Session.Ended {
		clauses = append(clauses, r.Session.Notice)
	}
	if r.Outcome == proto.OutcomeOOMKilled {
		meanwhile = meanwhile[1:]
	}
	if e.unreached != "" {
		meanwhile = append(meanwhile, e.unreached)
	}
	if len(meanwhile) > 0 {
		clauses = append(clauses, "while the command ran, "+strings.Join(meanwhile, ", and "))
	}
	if e.report.OOM == monitor.MaybeVictim {
		clauses = append(clauses, "the evidence cannot tell whether the command was killed for memory or by another SIGKILL")
	}
	if e.outputCut {
		clauses = append(clauses, "its output was cut before the cap, because commands' output filled the agent's memory")
	}
	r.Message = strings.Join(clauses, "; ")
	return r
}

// setOutcome returns the clauses that explain it.
func setOutcome(r *proto.Result, e *evidence) (clauses []string) {
	switch {
	case e.ended != nil:
		r.Outcome, r.SandboxStopped, clauses = e.ended.outcome, e.ended.sandboxStopped, []string{e.ended.message}
		if limit := e.ended.limit; limit != "" {
			fault.AddHit(r, proto.Hit{Resource: limit})
		}
		if len(e.ended.survivors) > 0 {
			clauses = append(clauses, survivorsMessage(e.ended.survivors))
		}
	case e.refusal != nil:
		r.Outcome, r.Error = proto.OutcomeNotStarted, e.refusal
	case e.exit.Canceled != "":
		r.Outcome, clauses = proto.OutcomeCanceled, []string{e.exit.Canceled}
	case e.report.OOM == monitor.Victim:
		r.Outcome, r.ExitCode, r.Signal = proto.OutcomeOOMKilled, new(e.exit.Code), new(signalName(unix.SIGKILL))
		clauses = []string{"the command was killed because " + e.report.Hits[0].Because}
	case e.exit.Signal != 0:
		r.Outcome, r.ExitCode, r.Signal = proto.OutcomeSignaled, new(e.exit.Code), new(signalName(e.exit.Signal))
		clauses = []string{"the command was ended by " + *r.Signal}
	default:
		r.Outcome, r.ExitCode = proto.OutcomeExited, new(e.exit.Code)
	}
	return clauses
}

func survivorsMessage(pids []int) string {
	return fmt.Sprintf("%d of its processes have not ended after SIGKILL, with PIDs %v", len(pids), pids[:min(len(pids), 10)])
}
