package diagnose

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const mib = 1 << 20

var epoch = time.Date(2026, 3, 1, 14, 0, 0, 0, time.UTC)

// A story writes a record as a sandbox's life would. Time passes only through its methods.
type story struct{ Record }

func newStory() *story {
	s := &story{Record{Now: epoch, Sandbox: proto.Sandbox{Name: "box", ID: "sbx-1", State: proto.StatePending, CreatedAt: epoch}}}
	s.Sandbox.Spec.Name = s.Sandbox.Name
	s.Sandbox.Resources.Limits = proto.Limits{Memory: 256 * mib, PIDs: 64}
	s.become(proto.StateRunning, "")
	s.sample(0)
	s.run("ls -l /etc")
	return s
}

func (s *story) wait(d time.Duration) { s.Now = s.Now.Add(d) }

func (s *story) event(event proto.Event) {
	event.Time = s.Now
	s.Events = append(s.Events, event)
}

func (s *story) become(state proto.State, code proto.ReasonCode) *proto.Event {
	box := &s.Sandbox
	box.StateReason, box.Health, box.Step = nil, proto.Healthy, nil
	if code != "" {
		box.StateReason = &proto.Reason{Code: code, Message: "the reason is " + string(code)}
	}
	if state != proto.StateRunning {
		box.Health, box.Step = "", &proto.Step{Action: proto.ActionStart, Sandbox: "box"}
	}
	s.event(proto.Event{Type: proto.EventStateChanged, From: box.State, To: state, Reason: box.StateReason})
	box.State, box.ChangedAt = state, s.Now
	return &s.Events[len(s.Events)-1]
}

func (s *story) degrade(code proto.ReasonCode) {
	s.Sandbox.Health, s.Sandbox.StateReason = proto.Degraded, &proto.Reason{Code: code, Message: "the reason is " + string(code)}
	s.event(proto.Event{Type: proto.EventHealthChanged, Health: proto.Degraded, Reason: s.Sandbox.StateReason})
}

// crash ends the sandbox, loses its calls, and brings it back.
func (s *story) crash(code proto.ReasonCode, exit proto.Exit) {
	s.become(proto.StateCrashed, code).Exit = &exit
	for i := range s.Calls {
		if call := &s.Calls[i]; call.State == proto.CallPending {
			call.State, call.Duration = proto.CallLost, proto.MillisOf(s.Now.Sub(call.Time))
		}
	}
	s.wait(time.Second)
	s.become(proto.StateRunning, "")
	s.event(proto.Event{Type: proto.EventRecovered, RecoveredVia: proto.RecoveryStarted})
	s.wait(time.Second)
}

func (s *story) sample(disk int64) {
	s.Samples = append(s.Samples, proto.Sample{
		Time: s.Now, Memory: 8 * mib, MemoryLimit: 256 * mib, PIDs: 9, PIDLimit: 64, Disk: disk, DiskLimit: 10240 * mib,
	})
}

// begin starts a command, and returns its id.
func (s *story) begin(text string) string {
	s.wait(time.Second)
	id := fmt.Sprint("cmd-", len(s.Calls))
	request, _ := json.Marshal(proto.ExecRequest{Argv: strings.Fields(text)})
	s.Calls = append(s.Calls, proto.Call{Time: s.Now, Kind: proto.CallExec, Summary: text, CommandID: id, State: proto.CallPending, Request: request})
	s.wait(100 * time.Millisecond)
	return id
}

func (s *story) call(id string) *proto.Call {
	for i := range s.Calls {
		if s.Calls[i].CommandID == id {
			return &s.Calls[i]
		}
	}
	panic("no call " + id)
}

func (s *story) end(id string, result proto.Result) {
	s.wait(time.Millisecond)
	call := s.call(id)
	call.State, call.Duration, call.Result = proto.CallAnswered, proto.MillisOf(s.Now.Sub(call.Time)), &result
}

// run is an innocent command.
func (s *story) run(text string) {
	s.end(s.begin(text), exited(0, proto.Usage{PeakMemory: 9 * mib, PeakProcesses: 1, Written: 4096}))
}

func (s *story) refuse(text string, code proto.Code) {
	call := s.call(s.begin(text))
	call.State, call.Error = proto.CallAnswered, code.Errorf("refused")
}

func (s *story) report(kind proto.EventType, limit proto.Limit, holders ...proto.Holder) {
	for i := range holders {
		if holders[i].Command == "" {
			holders[i].Command = s.call(holders[i].CommandID).Summary
		}
	}
	s.event(proto.Event{Type: kind, Pressure: &proto.Pressure{Resource: limit, Percent: 100, Message: string(limit) + " is short", Holders: holders}})
}

// hog is a command that is killed for memory before the agent has seen it.
func (s *story) hog(text string) {
	id := s.begin(text)
	s.report(proto.EventLimitHit, proto.LimitMemory)
	s.end(id, killed(250*mib))
}

func exited(code int, usage proto.Usage, hit ...proto.Limit) proto.Result {
	return proto.Result{Outcome: proto.OutcomeExited, ExitCode: &code, Usage: usage, LimitsHit: hit}
}

func killed(peak int64) proto.Result {
	result := exited(137, proto.Usage{PeakMemory: peak}, proto.LimitMemory)
	result.Outcome = proto.OutcomeOOMKilled
	return result
}

func complains(code int, stderr string) proto.Result {
	result := exited(code, proto.Usage{})
	result.Stderr = stderr
	return result
}

func notStarted(code proto.Code) proto.Result {
	return proto.Result{Outcome: proto.OutcomeNotStarted, Error: code.Errorf("cannot start it")}
}

func (s *story) timeOut(text string) {
	s.end(s.begin(text), proto.Result{Outcome: proto.OutcomeTimedOut})
}

// shutDown stops or deletes the sandbox in good order, which cancels what is running.
func (s *story) shutDown(code proto.ReasonCode) {
	during, after := proto.StateStopping, proto.StateStopped
	if code == proto.ReasonDeletedByUser {
		during, after = proto.StateDeleting, proto.StateDeleted
	}
	s.wait(100 * time.Millisecond)
	s.become(during, code)
	for _, call := range s.Calls {
		if call.State == proto.CallPending {
			s.end(call.CommandID, proto.Result{Outcome: proto.OutcomeCanceled})
		}
	}
	s.become(after, code)
}

// kill cancels a command on request.
func (s *story) kill(id string) {
	s.Calls = append(s.Calls, proto.Call{
		Time: s.Now, Kind: proto.CallCommand, Route: proto.RouteKill.Name, Path: "/v1/sandboxes/box" + proto.RouteKill.Fill(id), State: proto.CallAnswered,
	})
	s.end(id, proto.Result{Outcome: proto.OutcomeCanceled})
}

// lastReport is the pressure of the latest event.
func (s *story) lastReport() *proto.Pressure { return s.Events[len(s.Events)-1].Pressure }

func (s *story) update(limits proto.Limits) {
	s.wait(time.Second)
	s.Sandbox.Resources.Limits = limits
	s.event(proto.Event{Type: proto.EventOperationSucceeded, Operation: &proto.Operation{Kind: proto.OpUpdate}})
	s.wait(time.Second)
}
