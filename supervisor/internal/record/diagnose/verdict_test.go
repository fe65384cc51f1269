package diagnose

import (
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Each story ends as a harness ends an episode, with a delete, which must change nothing.
func TestVerdict(t *testing.T) {
	const noLibc = "sh: error while loading shared libraries: libc.so.6: cannot open shared object file"
	killed := func(s *story) { s.crash(proto.ReasonKilledExternally, proto.Exit{Code: 137, Signal: "SIGKILL"}) }
	for name, c := range map[string]struct {
		tell func(*story)
		want string
	}{
		"a delete under a running command": {func(s *story) { s.begin("serve") }, "none"},
		"a stop, and a call that it refused": {func(s *story) {
			s.shutDown(proto.ReasonStoppedByUser)
			s.refuse("make", proto.CodeSandboxNotRunning)
		}, "none"},
		"failures that are only printed": {func(s *story) {
			s.run("sh -c true")
			s.run("git log")
			s.end(s.begin("sh fake.sh"), complains(127, noLibc))
			s.end(s.begin("git fake"), complains(127, "bash: /usr/bin/git: No such file or directory"))
			s.end(s.begin("train"), complains(137, "Killed\nNo space left on device"))
		}, "none"},
		"a name that does not resolve": {func(s *story) {
			s.run("echo nameserver 127.0.0.1 > /etc/resolv.conf")
			s.end(s.begin("curl x"), complains(6, "Could not resolve host"))
		}, "none"},
		"an expiry with nothing to do":   {func(s *story) { s.shutDown(proto.ReasonExpired) }, "none"},
		"an expiry just after a kill":    {func(s *story) { s.kill(s.begin("serve")); s.shutDown(proto.ReasonExpired) }, "none"},
		"an expiry under a command":      {func(s *story) { s.begin("make"); s.shutDown(proto.ReasonExpired) }, "infrastructure expired"},
		"an expiry between two commands": {func(s *story) { s.shutDown(proto.ReasonExpired); s.refuse("make", proto.CodeSandboxNotRunning) }, "infrastructure expired"},
		"a call on the morning after an expiry": {func(s *story) {
			s.shutDown(proto.ReasonExpired)
			s.wait(8 * time.Hour)
			s.refuse("ls", proto.CodeSandboxNotRunning)
		}, "none"},
		"a timeout":              {func(s *story) { s.begin("serve"); s.timeOut("make") }, "workload timed_out"},
		"an OOM, then a stop":    {func(s *story) { s.hog("train"); s.begin("serve"); s.shutDown(proto.ReasonStoppedByUser) }, "workload oom"},
		"a timeout, then expiry": {func(s *story) { s.timeOut("make"); s.shutDown(proto.ReasonExpired) }, "workload timed_out"},
		"a timeout at the PID limit": {func(s *story) {
			id := s.begin("storm")
			s.report(proto.EventLimitHit, proto.LimitPIDs)
			s.end(id, proto.Result{Outcome: proto.OutcomeTimedOut, LimitsHit: []proto.Limit{proto.LimitPIDs}})
		}, "workload pid_limit"},
		"a timeout while starved": {func(s *story) { s.degrade(proto.ReasonCPUStarved); s.timeOut("make") }, "workload cpu_starved"},
		"a kill, then many OOMs": {func(s *story) {
			killed(s)
			for range 2 * maxFindings {
				s.hog("train")
			}
		}, "infrastructure killed_externally"},
		"the host's OOM killer": {func(s *story) {
			s.report(proto.EventLimitHit, proto.LimitMemory)
			s.lastReport().Host = true
		}, "infrastructure host_oom"},
		"the host's OOM killer, in a result alone": {func(s *story) {
			s.end(s.begin("train"), proto.Result{Outcome: proto.OutcomeOOMKilled, Hits: []proto.Hit{{Resource: proto.LimitMemory, Host: true}}})
		}, "infrastructure host_oom"},
		"the host's OOM killer takes the agent": {func(s *story) { s.crash(proto.ReasonHostOOM, proto.Exit{Code: 137, OOM: true}) }, "infrastructure host_oom"},
		"its own disk":                          {func(s *story) { s.report(proto.EventLimitHit, proto.LimitDisk) }, "workload disk_full"},
		"the host's disk": {func(s *story) {
			s.report(proto.EventLimitHit, proto.LimitDisk)
			s.lastReport().Host = true
		}, "infrastructure disk_full"},
		"the stop signal from inside": {func(s *story) { s.begin("./stop.py"); s.crash(proto.ReasonAgentCrashed, proto.Exit{}) }, "workload agent_crashed"},
		"tampering with the agent": {func(s *story) {
			s.begin("prlimit --pid 1 --data=4096")
			s.crash(proto.ReasonAgentCrashed, proto.Exit{Code: 2})
		}, "workload agent_crashed"},
		"a bug in the agent": {func(s *story) {
			s.run("kill -9 1")
			s.wait(5 * time.Second)
			s.begin("make")
			s.crash(proto.ReasonAgentCrashed, proto.Exit{Code: 2})
		}, "infrastructure agent_crashed"},
		"a SIGKILL that no command can send": {func(s *story) {
			s.begin("kill -9 1")
			s.crash(proto.ReasonAgentCrashed, proto.Exit{Code: 137})
		}, "infrastructure agent_crashed"},
		"a library that was removed": {func(s *story) {
			s.run("rm /lib/x86_64-linux-gnu/libc.so.6")
			s.end(s.begin("sh"), complains(127, noLibc))
		}, "workload system_damage"},
		"a pause from outside that lasts": {func(s *story) { s.become(proto.StatePaused, proto.ReasonPausedExternally) }, "infrastructure paused"},
		"an engine that is silent for a while": {func(s *story) {
			s.become(proto.StateUnknown, proto.ReasonEngineUnreachable)
			s.wait(time.Second)
			s.become(proto.StateRunning, "")
		}, "none"},
		"a result that was lost": {func(s *story) {
			s.end(s.begin("make"), proto.Result{Outcome: proto.OutcomeLost})
			s.wait(time.Minute)
		}, "infrastructure unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			c.tell(s)
			for range 2 {
				verdict := Judge(&s.Record)
				if got := strings.TrimSpace(string(verdict.Fault) + " " + string(verdict.Cause)); got != c.want {
					t.Fatalf("while it is %s the verdict is %q, want %q", s.Sandbox.State, got, c.want)
				}
				if s.Sandbox.State != proto.StateDeleted {
					s.shutDown(proto.ReasonDeletedByUser)
				}
			}
			verdict, first := Judge(&s.Record), Diagnose(&s.Record).Findings[0]
			if first.Fault != verdict.Fault || verdict.Cause != "" && first.Cause != verdict.Cause {
				t.Errorf("the verdict is %+v, but the first finding is %+v", verdict, first)
			}
		})
	}
}

func TestAWantedEndComesLast(t *testing.T) {
	check(t, []storyCase{
		{"a stop that refused a call", func(s *story) {
			s.hog("train")
			s.shutDown(proto.ReasonStoppedByUser)
			s.refuse("make", proto.CodeSandboxNotRunning)
		}, expectation{causes: "oom stopped_by_user", suspects: "train", next: "bulkhead start box"}},
		{"a delete after an expiry", func(s *story) {
			s.shutDown(proto.ReasonExpired)
			s.shutDown(proto.ReasonDeletedByUser)
		}, expectation{causes: "expired"}},
	})
}

func TestACallIsSaidToRunOnlyIfItDid(t *testing.T) {
	for name, c := range map[string]struct {
		tell    func(*story)
		running bool
	}{
		"it ran":             {func(s *story) { s.begin("make") }, true},
		"it was just killed": {func(s *story) { s.kill(s.begin("make")) }, false},
		"it just failed":     {func(s *story) { s.end(s.begin("make"), complains(2, "")) }, false},
		"a stop had cut it":  {func(s *story) { s.begin("make"); s.shutDown(proto.ReasonExpired) }, false},
	} {
		s := newStory()
		c.tell(s)
		s.shutDown(proto.ReasonDeletedByUser)
		said := false
		for _, finding := range Diagnose(&s.Record).Findings {
			said = said || finding.Summary == "The sandbox was deleted on request, while a call was running"
		}
		if said != c.running {
			t.Errorf("%s: %+v", name, Diagnose(&s.Record).Findings)
		}
	}
}
