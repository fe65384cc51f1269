package e2e

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// What the scenarios on an agent alone share.

var agentRepeat = flag.Int("repeat", 1, "how many times to cause each fault that strikes only now and then")

const (
	agentMiB = 1 << 20
	// agentLong is a wait that should never run out.
	agentLong = proto.Millis(harness.WaitLimit / 1e6)
)

// An agentBox is an agent that stops on the signal a supervisor would set.
type agentBox struct {
	*harness.Agent
	boot string
}

func startAgentBox(t *testing.T, image harness.Image, options harness.AgentOptions) agentBox {
	t.Helper()
	options.Args = append([]string{"--stop-signal", "RTMIN+3", "--sandbox", "box"}, options.Args...)
	options.DockerFlags = append(options.DockerFlags, "--stop-signal", "37")
	b := agentBox{Agent: harness.StartAgent(t, image, options)}
	b.boot = b.health(t).Boot
	return b
}

func (b agentBox) health(t *testing.T) *proto.AgentHealth {
	t.Helper()
	return harness.Must(b.Health(harness.Context(t)))(t)
}

// unharmed checks that the same agent answers, and runs a command.
func (b agentBox) unharmed(t *testing.T) {
	t.Helper()
	if boot := b.health(t).Boot; boot != b.boot {
		t.Fatalf("the agent of boot %s has become that of %s", b.boot, boot)
	}
	if got := b.Sh(t, "echo ok"); got != "ok\n" {
		t.Fatalf("the next command printed %q", got)
	}
}

func (b agentBox) script(t *testing.T, script string) *proto.Result {
	t.Helper()
	return b.Do(t, proto.ExecRequest{Script: script})
}

func (b agentBox) detach(t *testing.T, req proto.ExecRequest) string {
	t.Helper()
	return harness.Must(b.Detach(harness.Context(t), req))(t).ID
}

// expect waits for a command to print what matches pattern.
func (b agentBox) expect(t *testing.T, id, pattern string) {
	t.Helper()
	if reply := harness.Must(b.Expect(harness.Context(t), id, proto.ExpectRequest{Patterns: []string{pattern}, Timeout: agentLong}))(t); reply.Pattern == nil {
		t.Fatalf("command %s never printed %q: %+v, %+v", id, pattern, reply, reply.Result)
	}
}

func (b agentBox) wait(t *testing.T, id string) *proto.Result {
	t.Helper()
	return harness.Must(b.Wait(harness.Context(t), id))(t)
}

func (b agentBox) kill(t *testing.T, id string, grace proto.Millis) *proto.Command {
	t.Helper()
	return harness.Must(b.Kill(harness.Context(t), id, proto.KillRequest{Grace: grace}))(t)
}

// processes lists those of one command, or all but the agent if id is empty.
func (b agentBox) processes(t *testing.T, id string) []proto.Process {
	t.Helper()
	all := harness.Must(b.Processes(harness.Context(t)))(t)
	return slices.DeleteFunc(all, func(p proto.Process) bool { return p.PID == 1 || id != "" && p.CommandID != id })
}

func (b agentBox) records(t *testing.T) (records []proto.LogRecord) {
	t.Helper()
	for record, err := range b.Journal(harness.Context(t), proto.JournalQuery{}) {
		harness.Check(t, err)
		records = append(records, record)
	}
	return records
}

// event waits for an event about a resource, and returns the latest.
func (b agentBox) event(t *testing.T, event proto.EventType, resource proto.Limit) (pressure *proto.Pressure) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(event, " for ", resource), func() error {
		for _, r := range b.records(t) {
			if r.Event == event && r.Pressure.Resource == resource {
				pressure = r.Pressure
			}
		}
		return agentWant(pressure != nil, "no such event")
	})
	return pressure
}

// peakMemory is the most that the agent has had resident.
func (b agentBox) peakMemory(t *testing.T) int {
	t.Helper()
	return harness.Must(strconv.Atoi(strings.Fields(b.Sh(t, "grep VmHWM /proc/1/status"))[1]))(t) << 10
}

func agentWant(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// agentOutcome checks how a command ended, and which limits it names.
func agentOutcome(t *testing.T, r *proto.Result, outcome proto.Outcome, status int, limits ...proto.Limit) {
	t.Helper()
	if r.Outcome != outcome || r.ExitStatus() != status || !slices.Equal(r.LimitsHit, limits) {
		t.Fatalf("got %s, status %d and limits %v (%q; stderr %.300q); want %s, %d and %v", r.Outcome, r.ExitStatus(), r.LimitsHit, r.Message, r.Stderr, outcome, status, limits)
	}
}

func agentSays(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%.2000q lacks %q", text, part)
		}
	}
}

// agentSeq is what seq prints.
func agentSeq(last int) string {
	var text []byte
	for i := 1; i <= last; i++ {
		text = append(strconv.AppendInt(text, int64(i), 10), '\n')
	}
	return string(text)
}
