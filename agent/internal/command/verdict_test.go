package command

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/monitor"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/internal/secret"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestJudge(t *testing.T) {
	killed, shellSaysKilled := Exit{Exit: process.Exit{Code: 137, Signal: unix.SIGKILL}}, Exit{Exit: process.Exit{Code: 137}}
	oom := monitor.Report{Hits: []monitor.Hit{{Limit: proto.LimitMemory, Message: "the kernel killed 1"}}, MemoryLimit: 128 << 20}
	for name, c := range map[string]struct {
		evidence
		outcome proto.Outcome
		status  int
		says    string
	}{
		"success":                {evidence{}, proto.OutcomeExited, 0, ""},
		"exit 137":               {evidence{exit: shellSaysKilled}, proto.OutcomeExited, 137, ""},
		"kill -9":                {evidence{exit: killed}, proto.OutcomeSignaled, 137, "SIGKILL"},
		"a hog":                  {evidence{exit: killed, report: oom}, proto.OutcomeOOMKilled, 137, "128 MiB"},
		"a hog under a shell":    {evidence{exit: shellSaysKilled, report: oom}, proto.OutcomeOOMKilled, 137, "128 MiB"},
		"our kill during an OOM": {evidence{exit: killed, report: oom, sentKill: true}, proto.OutcomeSignaled, 137, "the kernel killed 1"},
		"its workers died":       {evidence{report: oom}, proto.OutcomeExited, 0, "while the command ran, the kernel killed 1"},
		"a timeout during an OOM": {
			evidence{exit: killed, report: oom, ended: &ending{outcome: proto.OutcomeTimedOut, message: "late", survivors: []int{7}}},
			proto.OutcomeTimedOut, 124, "late; 1 of its processes",
		},
		"interrupted": {evidence{exit: Exit{Canceled: "by Ctrl-C"}}, proto.OutcomeCanceled, 130, "by Ctrl-C"},
		"not found":   {evidence{refusal: proto.CodeProgramNotFound.Errorf("no such")}, proto.OutcomeNotStarted, 127, "no such"},
	} {
		r := judge(&c.evidence)
		if r.Outcome != c.outcome || r.ExitStatus() != c.status || !strings.Contains(r.Message, c.says) || (c.says == "") != (r.Message == "") {
			t.Errorf("%s: got %s, %d, %q", name, r.Outcome, r.ExitStatus(), r.Message)
		}
	}
}

func TestNoCutLeavesPartOfASecretInTheLog(t *testing.T) {
	for _, value := range []string{"SECRET", strings.Repeat("SECRET-1", 40)} {
		hidden := secret.Set{}.WithEnv(map[string]string{"KEY": value, "DEBUG": "1"})
		const size = 3 * loggedFirst
		for at := 0; at < size; at += 7 {
			text := strings.Repeat(".", at) + value + strings.Repeat(".", size-at)
			if head, end := excerpt(hidden, text, "", int64(len(text))); len(strings.Trim(head+end, ".*")) > 0 || len(head) > loggedFirst || len(end) > loggedLast {
				t.Fatalf("a secret at %d left %q", at, strings.Trim(head+end, ".*"))
			}
		}
	}
}

func TestParseSignal(t *testing.T) {
	for text, want := range map[string]unix.Signal{
		"TERM": 15, "sigint": 2, "9": 9, "SIGRTMIN+3": 37, "rtmin": 34, "0": 0, "65": 0, "-9": 0, "RTMIN+31": 0, "": 0, "NOPE": 0,
	} {
		if got, err := ParseSignal(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q gave %d, %v", text, got, err)
		}
	}
}
