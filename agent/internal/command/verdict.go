package command

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/monitor"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Evidence is all that is known of a command's end.
type evidence struct {
	// refusal is why it did not start.
	refusal *proto.Error
	exit    Exit
	report  monitor.Report
	// ended is set if the agent ended it, and sentKill if a caller had it sent SIGKILL.
	ended    *ending
	sentKill bool
	// short is true if the budget for output ran out.
	short bool
}

// failed reports whether the command gave up by itself. SIGBUS is how a write to a mapped file fails.
func (e *evidence) failed() bool {
	return e.exit.Code != 0 && e.ended == nil && e.exit.Canceled == "" && (e.exit.Signal == 0 || e.exit.Signal == unix.SIGBUS)
}

// An ending is the agent's decision to end a command.
type ending struct {
	outcome proto.Outcome
	message string
	// done is closed once its processes are gone, but for the survivors.
	done      chan struct{}
	survivors []int
}

const statusKilled = 128 + int(unix.SIGKILL)

// judge names what happened. The result has no output yet.
func judge(e *evidence) proto.Result {
	r := proto.Result{LimitsHit: []proto.Limit{}, Usage: e.report.Usage, Session: e.exit.Session}
	var clauses, meanwhile []string
	for _, hit := range e.report.Hits {
		r.LimitsHit, meanwhile = append(r.LimitsHit, hit.Limit), append(meanwhile, hit.Message)
	}
	switch {
	case e.ended != nil:
		r.Outcome, clauses = e.ended.outcome, []string{e.ended.message}
		if len(e.ended.survivors) > 0 {
			clauses = append(clauses, survivorsMessage(e.ended.survivors))
		}
	case e.refusal != nil:
		r.Outcome, r.Error, r.Message = proto.OutcomeNotStarted, e.refusal, e.refusal.Message
		return r
	case e.exit.Canceled != "":
		r.Outcome, clauses = proto.OutcomeCanceled, []string{e.exit.Canceled}
	case e.exit.Code == statusKilled && !e.sentKill && slices.Contains(r.LimitsHit, proto.LimitMemory):
		r.Outcome, r.ExitCode, r.Signal = proto.OutcomeOOMKilled, new(e.exit.Code), new(signalName(unix.SIGKILL))
		clauses, meanwhile = []string{"the command was killed because memory ran out"}, meanwhile[1:]
		if limit := e.report.MemoryLimit; limit > 0 {
			clauses[0] = "the command was killed because the sandbox ran out of memory, at its limit of " + human.Size(limit)
		}
	case e.exit.Signal != 0:
		r.Outcome, r.ExitCode, r.Signal = proto.OutcomeSignaled, new(e.exit.Code), new(signalName(e.exit.Signal))
		clauses = []string{"the command was ended by " + *r.Signal}
	default:
		r.Outcome, r.ExitCode = proto.OutcomeExited, new(e.exit.Code)
	}
	if r.Session != nil && r.Session.Ended {
		clauses = append(clauses, r.Session.Notice)
	}
	if len(meanwhile) > 0 {
		clauses = append(clauses, "while the command ran, "+strings.Join(meanwhile, ", and "))
	}
	if e.short {
		clauses = append(clauses, "its output was cut before the cap, because other commands' output filled the agent's memory")
	}
	r.Message = strings.Join(clauses, "; ")
	return r
}

func survivorsMessage(pids []int) string {
	return fmt.Sprintf("%d of its processes have not ended after SIGKILL, with PIDs %v", len(pids), pids[:min(len(pids), 10)])
}

// complains reports whether a command's last words were of a full disk.
func complains(r *proto.Result) bool {
	for _, text := range []string{r.Stderr, r.StderrTail, r.Stdout, r.StdoutTail} {
		if strings.Contains(text[max(0, len(text)-proto.TailSize):], "o space left on device") {
			return true
		}
	}
	return false
}
