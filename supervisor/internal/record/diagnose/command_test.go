package diagnose

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// retry asks for a command again by its id, and gets result.
func (s *story) retry(id string, result proto.Result) {
	s.wait(time.Minute)
	again := *s.call(id)
	again.Time, again.Duration, again.State, again.Result = s.Now, 1, proto.CallAnswered, &result
	s.Calls = append(s.Calls, again)
	s.wait(time.Minute)
}

func TestARetryByIDIsNoNewIncident(t *testing.T) {
	for name, c := range map[string]struct {
		tell func(*story)
		want proto.Cause
	}{
		"of a command that was lost with its agent": {func(s *story) {
			id := s.begin("train")
			s.crash(proto.ReasonOOM, proto.Exit{Code: 137, OOM: true})
			s.retry(id, proto.Result{Outcome: proto.OutcomeLost, Duration: 100})
		}, proto.CauseOOM},
		"of a command that timed out": {func(s *story) {
			id, result := s.begin("make"), proto.Result{Outcome: proto.OutcomeTimedOut, Duration: 100}
			s.end(id, result)
			s.retry(id, result)
		}, proto.CauseTimedOut},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			c.tell(s)
			if findings := Diagnose(&s.Record).Findings; len(findings) != 1 || findings[0].Cause != c.want {
				t.Errorf("the findings are %+v, want one of %s", findings, c.want)
			}
			if verdict := Judge(&s.Record); verdict.Fault != proto.FaultWorkload {
				t.Errorf("the verdict is %+v, want the workload's fault", verdict)
			}
		})
	}
}

func TestALoggedLossStaysALoss(t *testing.T) {
	s := newStory()
	id := s.begin("train")
	lost := proto.Result{Outcome: proto.OutcomeLost, LimitsHit: []proto.Limit{proto.LimitMemory}}
	s.LimitResults = []proto.LogRecord{{Time: s.Now, CommandID: id, Result: &lost}}
	s.crash(proto.ReasonOOM, proto.Exit{Code: 137, OOM: true})
	findings := Diagnose(&s.Record).Findings
	saysLost := func(fact string) bool { return strings.HasPrefix(fact, "`train` was lost") }
	if len(findings) != 1 || !slices.ContainsFunc(findings[0].Evidence, saysLost) {
		t.Errorf("the findings are %+v, want one that says that the command was lost", findings)
	}
}
