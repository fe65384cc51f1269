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

func TestResultNamesTheOutcomeAndTheFault(t *testing.T) {
	killed, shellSaysKilled := Exit{Exit: process.Exit{Code: 137, Signal: unix.SIGKILL}}, Exit{Exit: process.Exit{Code: 137}}
	oom := func(verdict monitor.Verdict, host bool) monitor.Report {
		return monitor.Report{OOM: verdict, Hits: []monitor.Hit{
			{Hit: proto.Hit{Resource: proto.LimitMemory, Host: host}, Message: "the kernel killed 1", Because: "of 128 MiB"},
		}}
	}
	victim, bystander := oom(monitor.Victim, false), oom(monitor.NotVictim, false)
	const none, workload, infrastructure = proto.FaultNone, proto.FaultWorkload, proto.FaultInfrastructure
	for name, c := range map[string]struct {
		evidence
		outcome proto.Outcome
		status  int
		says    string
		fault   proto.Fault
	}{
		"success":                {evidence{}, proto.OutcomeExited, 0, "", none},
		"exit 137":               {evidence{exit: shellSaysKilled}, proto.OutcomeExited, 137, "", none},
		"kill -9":                {evidence{exit: killed}, proto.OutcomeSignaled, 137, "SIGKILL", none},
		"a hog":                  {evidence{exit: killed, report: victim}, proto.OutcomeOOMKilled, 137, "128 MiB", workload},
		"a hog under a shell":    {evidence{exit: shellSaysKilled, report: victim}, proto.OutcomeOOMKilled, 137, "128 MiB", workload},
		"the host's victim":      {evidence{exit: killed, report: oom(monitor.Victim, true)}, proto.OutcomeOOMKilled, 137, "128 MiB", infrastructure},
		"a doubtful victim":      {evidence{exit: killed, report: oom(monitor.MaybeVictim, false)}, proto.OutcomeSignaled, 137, "cannot tell", workload},
		"our kill during an OOM": {evidence{exit: killed, report: bystander, sentKill: true}, proto.OutcomeSignaled, 137, "the kernel killed 1", workload},
		"its workers died":       {evidence{report: bystander}, proto.OutcomeExited, 0, "while the command ran, the kernel killed 1", workload},
		"a timeout during an OOM": {
			evidence{exit: killed, report: bystander, ended: &ending{outcome: proto.OutcomeTimedOut, message: "late", survivors: []int{7}}},
			proto.OutcomeTimedOut, 124, "late; 1 of its processes", workload,
		},
		"killed for the disk": {
			evidence{exit: killed, ended: &ending{outcome: proto.OutcomeCanceled, message: "full", limit: proto.LimitDisk}},
			proto.OutcomeCanceled, 130, "full", workload,
		},
		"interrupted": {evidence{exit: Exit{Canceled: "by Ctrl-C"}}, proto.OutcomeCanceled, 130, "by Ctrl-C", none},
		"not found":   {evidence{refusal: proto.CodeProgramNotFound.Errorf("no such")}, proto.OutcomeNotStarted, 127, "no such", none},
		"no PID":      {evidence{refusal: proto.CodePIDLimit.Errorf("no PID")}, proto.OutcomeNotStarted, 125, "no PID", workload},
		"our bug":     {evidence{refusal: proto.CodeInternal.Errorf("a bug")}, proto.OutcomeNotStarted, 125, "a bug", infrastructure},
	} {
		r := buildResult(&c.evidence)
		if r.Outcome != c.outcome || r.ExitStatus() != c.status || r.Fault != c.fault || !strings.Contains(r.Message, c.says) || (c.says == "") != (r.Message == "") {
			t.Errorf("%s: got %s, %d, %s, %q", name, r.Outcome, r.ExitStatus(), r.Fault, r.Message)
		}
	}
}

func TestOnlyASimpleCommandReplacesTheShell(t *testing.T) {
	for script, want := range map[string]bool{
		"pytest -x\n": true, `python3 -c 'import os; os.abort()'`: true, `A=1 grep -r "a|b $HOME" src`: true, `find . -exec rm {} \;`: true,
		"a; b": false, "a && b": false, "a | b": false, "a\nb": false, "a >f": false, "a &": false, "a $(b)": false, `a "$(b)"`: false, "a `b`": false,
		"a # it's\nb # '": false, "time a": false, ". f": false, "eval 'a; b'": false, "A=1 source f": false, "! a": false, "a 'b": false,
	} {
		if got := replacesShell(script); got != want {
			t.Errorf("%q gave %v", script, got)
		}
	}
}

func TestNoCutLeavesPartOfASecretInTheLog(t *testing.T) {
	for _, value := range []string{"SECRET", strings.Repeat("SECRET-1", 40)} {
		secrets := secret.Set{}.WithEnv(map[string]string{"KEY": value, "DEBUG": "1"})
		const size = 3 * loggedFirst
		for at := 0; at < size; at += 7 {
			text := strings.Repeat(".", at) + value + strings.Repeat(".", size-at)
			if head, end := excerpt(secrets, text, "", int64(len(text))); len(strings.Trim(head+end, ".*")) > 0 || len(head) > loggedFirst || len(end) > loggedLast {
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
