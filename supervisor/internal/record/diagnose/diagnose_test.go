package diagnose

import (
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A expectation is what a story must lead to. All but causes is about the first finding.
type expectation struct {
	causes string
	// suspects is every suspect's text, in order.
	suspects string
	// says is a part of the summary or the evidence, and next the start of the next command.
	says, next string
}

type storyCase struct {
	name string
	tell func(*story)
	want expectation
}

func check(t *testing.T, cases []storyCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s := newStory()
			c.tell(s)
			s.wait(time.Second)
			findings := Diagnose(&s.Record).Findings
			var causes, suspects []string
			for _, finding := range findings {
				causes = append(causes, string(finding.Cause))
				if len(finding.Evidence) == 0 || finding.Summary == "" || finding.Advice == "" || !strings.HasPrefix(finding.Next, "bulkhead ") {
					t.Errorf("incomplete: %+v", finding)
				}
			}
			if got := strings.Join(causes, " "); got != c.want.causes {
				t.Fatalf("the causes are %q, want %q\n%+v", got, c.want.causes, findings)
			}
			if len(findings) == 0 {
				return
			}
			first := findings[0]
			for _, suspect := range first.Suspects {
				suspects = append(suspects, suspect.Command)
			}
			if got := strings.Join(suspects, "; "); got != c.want.suspects {
				t.Errorf("the suspects are %+v, want %q", first.Suspects, c.want.suspects)
			}
			if said := first.Summary + "\n" + strings.Join(first.Evidence, "\n"); !strings.Contains(said, c.want.says) {
				t.Errorf("want %q in:\n%s", c.want.says, said)
			}
			if !strings.HasPrefix(first.Next, c.want.next) {
				t.Errorf("next is %q, want %q", first.Next, c.want.next)
			}
		})
	}
}

func TestNoIncident(t *testing.T) {
	check(t, []storyCase{
		{"commands that fail by themselves", func(s *story) {
			s.end(s.begin("make"), complains(2, "error"))
			s.run("kill -9 1")
		}, expectation{}},
		{"a stop that is over and hurt nobody", func(s *story) {
			s.become(proto.StateStopping, proto.ReasonStoppedByUser)
			s.become(proto.StateStopped, proto.ReasonStoppedByUser)
			s.wait(time.Minute)
			s.become(proto.StatePending, proto.ReasonStarting)
			s.become(proto.StateRunning, "")
		}, expectation{}},
		{"pressure alone", func(s *story) { s.report(proto.EventPressureRaised, proto.LimitMemory) }, expectation{}},
		{"a typo after a harmless change to /etc", func(s *story) {
			s.run("echo x >> /etc/hosts")
			s.end(s.begin("pyhton"), notStarted(proto.CodeProgramNotFound))
			s.end(s.begin("sh -c gti"), complains(127, "sh: 1: gti: not found"))
		}, expectation{}},
		{"what worked only in a shell, or on another PATH", func(s *story) {
			for _, request := range []string{`{"script":"cd src"}`, `{"argv":["cd","src"],"session":"s"}`, `{"argv":["cd"],"env":{"PATH":"/opt"}}`} {
				s.run("cd src")
				s.Calls[len(s.Calls)-1].Request = []byte(request)
			}
			s.end(s.begin("cd src"), notStarted(proto.CodeProgramNotFound))
		}, expectation{}},
		{"a program of the user's own that is gone", func(s *story) {
			s.run("./a.out")
			s.end(s.begin("./a.out"), notStarted(proto.CodeProgramNotFound))
		}, expectation{}},
	})
}

func TestLimits(t *testing.T) {
	check(t, []storyCase{
		{"a hog beside a bystander", func(s *story) {
			bystander := s.begin("sleep 60")
			s.hog("train")
			s.end(bystander, exited(0, proto.Usage{PeakMemory: 9 * mib}, proto.LimitMemory))
			s.run("echo after")
		}, expectation{"oom", "train", "`train` was killed for memory", "bulkhead update box --memory 512m"}},
		{"the one killed is not the one to blame", func(s *story) {
			workers, victim := s.begin("workers"), s.begin("cc")
			s.report(proto.EventLimitHit, proto.LimitMemory, proto.Holder{CommandID: workers, Amount: 230 * mib})
			s.end(victim, killed(20*mib))
		}, expectation{"oom", "workers", "`cc` was killed", "bulkhead update box --memory 512m"}},
		{"two hogs in a row", func(s *story) { s.hog("first"); s.hog("second") }, expectation{causes: "oom oom", suspects: "second"}},
		{"the report was lost", func(s *story) { s.end(s.begin("train"), killed(250*mib)) }, expectation{causes: "oom", suspects: "train"}},
		{"the main command", func(s *story) {
			s.report(proto.EventLimitHit, proto.LimitMemory, proto.Holder{CommandID: "main", Command: "serve", Amount: 240 * mib})
		}, expectation{causes: "oom", suspects: "serve"}},
		{"a tmpfs that was filled earlier", func(s *story) {
			s.Sandbox.Spec.Tmpfs = []proto.Tmpfs{{Path: "/scratch"}}
			s.end(s.begin("cp big /scratch"), exited(0, proto.Usage{Written: 240 * mib}))
			s.report(proto.EventPressureRaised, proto.LimitMemory)
			s.wait(time.Minute)
			s.end(s.begin("cc"), killed(12*mib))
		}, expectation{causes: "oom", suspects: "cp big /scratch", next: "bulkhead file ls box /scratch"}},
		{"shared memory, which no spec names", func(s *story) {
			s.end(s.begin("cp big /dev/shm/x"), exited(0, proto.Usage{Written: 240 * mib}))
			s.end(s.begin("cc"), killed(12*mib))
		}, expectation{causes: "oom", suspects: "cp big /dev/shm/x"}},
		{"a server that was left running is killed", func(s *story) {
			server := s.begin("nohup serve &")
			s.end(server, exited(0, proto.Usage{}))
			s.wait(time.Minute)
			s.report(proto.EventLimitHit, proto.LimitMemory, proto.Holder{CommandID: server, Amount: 200 * mib})
			s.Events[len(s.Events)-1].Pressure.Top = []proto.Process{{PID: 7, State: "X", Args: "serve", Memory: 200 * mib}}
		}, expectation{causes: "oom", suspects: "nohup serve &", says: "process 7, which had 200 MiB, was gone just after: `serve`"}},
		{"only the agent's log has the result", func(s *story) {
			hog := s.begin("train")
			s.begin("sleep 60")
			s.report(proto.EventLimitHit, proto.LimitMemory)
			s.At, s.LimitResults = s.Now, []proto.LogRecord{{Time: s.Now, CommandID: hog, Result: new(killed(0))}}
			s.wait(time.Minute)
			s.crash(proto.ReasonHostReboot, proto.Exit{Code: 255})
		}, expectation{causes: "oom", suspects: "train", says: "`train` was killed for memory"}},
		{"the main command is killed unseen", func(s *story) {
			s.wait(time.Hour)
			s.begin("sleep 60")
			s.report(proto.EventLimitHit, proto.LimitMemory)
			s.LimitResults = []proto.LogRecord{{Time: s.Now, CommandID: "main", Command: "serve", Result: new(killed(0))}}
			s.degrade(proto.ReasonMainFailed)
		}, expectation{causes: "oom", suspects: "serve", says: "`serve` was killed for memory"}},
		{"the agent is killed too", func(s *story) {
			s.report(proto.EventLimitHit, proto.LimitMemory, proto.Holder{CommandID: s.begin("train"), Amount: 250 * mib})
			s.crash(proto.ReasonOOM, proto.Exit{Code: 137, OOM: true})
		}, expectation{causes: "oom", suspects: "train", says: "killed its agent"}},
		{"a recovery that makes a new container is no rebuild", func(s *story) {
			s.crash(proto.ReasonOOM, proto.Exit{Code: 137, OOM: true})
			s.Events[len(s.Events)-1].RecoveredVia = proto.RecoveryRecreated
		}, expectation{causes: "oom", next: "bulkhead update box --memory 512m"}},
		{"processes left behind", func(s *story) {
			storm := s.begin("spawn")
			s.end(storm, exited(0, proto.Usage{}))
			s.report(proto.EventPressureRaised, proto.LimitPIDs, proto.Holder{CommandID: storm, Amount: 55})
			s.wait(time.Minute)
			s.end(s.begin("true"), notStarted(proto.CodePIDLimit))
		}, expectation{"pid_limit", "spawn", "`true` could not start", "bulkhead update box --pids 128"}},
		{"a storm that is reported again and again", func(s *story) {
			storm := s.begin("storm")
			for range 3 {
				s.report(proto.EventLimitHit, proto.LimitPIDs, proto.Holder{CommandID: storm, Amount: 55})
				s.wait(5 * time.Second)
			}
			s.end(storm, exited(2, proto.Usage{}, proto.LimitPIDs))
		}, expectation{"pid_limit", "storm", "3 times in 10s", "bulkhead update box --pids 128"}},
		{"the disk was filled before the write that failed", func(s *story) {
			download := s.begin("download")
			s.wait(time.Minute)
			s.end(download, exited(0, proto.Usage{Written: 9216 * mib}))
			s.wait(time.Second)
			s.sample(9216 * mib)
			s.wait(time.Minute)
			victim := s.begin("make")
			s.report(proto.EventLimitHit, proto.LimitDisk)
			s.end(victim, exited(2, proto.Usage{Written: 1024 * mib}, proto.LimitDisk))
		}, expectation{"disk_full", "download", "the disk grew by 9 GiB during `download`", "bulkhead file ls box /workspace"}},
		{"an upload filled it", func(s *story) {
			s.wait(time.Second)
			s.Calls = append(s.Calls, proto.Call{Time: s.Now, Kind: proto.CallFile, RequestID: "req", Summary: "write file big", Upload: &proto.Upload{Size: 9216 * mib}})
			s.end(s.begin("make"), exited(2, proto.Usage{Written: mib}, proto.LimitDisk))
			s.sample(10240 * mib)
		}, expectation{causes: "disk_full", suspects: "write file big"}},
		{"the files are outside the workspace", func(s *story) {
			s.end(s.begin("cd /var/cache && fetch > x/big 2>/dev/null"), exited(1, proto.Usage{Written: 9216 * mib}, proto.LimitDisk))
			s.report(proto.EventPressureRaised, proto.LimitDisk)
		}, expectation{causes: "disk_full", suspects: "cd /var/cache && fetch > x/big 2>/dev/null", next: "bulkhead file ls box /var/cache/x"}},
		{"space taken with no write", func(s *story) {
			s.begin("sleep 600")
			s.end(s.begin("fallocate"), exited(1, proto.Usage{}, proto.LimitDisk))
			s.wait(time.Second)
			s.sample(10240 * mib)
		}, expectation{causes: "disk_full", suspects: "fallocate; sleep 600"}},
	})
}

func TestOutages(t *testing.T) {
	lost := func(code proto.ReasonCode) func(*story) {
		return func(s *story) { s.begin("make"); s.crash(code, proto.Exit{Code: 255}) }
	}
	check(t, []storyCase{
		{"stopped before the call", func(s *story) {
			s.become(proto.StateStopping, proto.ReasonStoppedByUser)
			s.become(proto.StateStopped, proto.ReasonStoppedByUser)
			s.wait(31 * time.Second)
			s.refuse("make", proto.CodeSandboxNotRunning)
		}, expectation{"stopped_by_user", "", "stopped on request, 32s before a call was made", "bulkhead start box"}},
		{"expired", func(s *story) { s.become(proto.StateStopped, proto.ReasonExpired) }, expectation{causes: "expired", next: "bulkhead start box"}},
		{"an old OOM is not blamed for a kill", func(s *story) {
			s.hog("train")
			s.begin("sleep 60")
			s.run("kill -9 1")
			s.crash(proto.ReasonKilledExternally, proto.Exit{Code: 137, Signal: "SIGKILL"})
		}, expectation{"killed_externally oom", "", "the agent outlived it", "bulkhead history box"}},
		{"host reboot", lost(proto.ReasonHostReboot), expectation{causes: "host_reboot", says: "`make` was lost"}},
		{"preempted", lost(proto.ReasonPreempted), expectation{causes: "preempted", says: "running again 1s later (started)"}},
		{"an engine that is silent and then back", func(s *story) {
			s.become(proto.StateUnknown, proto.ReasonEngineUnreachable)
			lost(proto.ReasonEngineRestart)(s)
		}, expectation{causes: "engine_restart", says: "engine restarted"}},
		{"a silence that was a reboot", func(s *story) {
			s.become(proto.StateUnknown, proto.ReasonEngineUnreachable)
			lost(proto.ReasonHostReboot)(s)
		}, expectation{causes: "host_reboot"}},
		{"an engine that is still silent", func(s *story) { s.become(proto.StateUnknown, proto.ReasonEngineUnreachable) },
			expectation{causes: "engine_restart", next: "bulkhead doctor"}},
		{"a signal from inside", func(s *story) {
			s.begin("sleep 60")
			s.begin("sh -c 'kill -37 1'")
			s.begin("sleep 61")
			s.crash(proto.ReasonStoppedExternally, proto.Exit{})
		}, expectation{causes: "agent_crashed", suspects: "sh -c 'kill -37 1'", says: "not from the engine"}},
		{"a signal that no text shows", func(s *story) {
			s.begin("./stop.py")
			s.crash(proto.ReasonAgentCrashed, proto.Exit{})
		}, expectation{causes: "agent_crashed", suspects: "./stop.py", says: "not from the engine"}},
		{"a restart too quick for a change of state", func(s *story) {
			s.event(proto.Event{Type: proto.EventPreempted, Reason: &proto.Reason{Code: proto.ReasonStoppedExternally}})
			s.wait(time.Second)
			s.event(proto.Event{Type: proto.EventRecovered, RecoveredVia: proto.RecoveryStarted})
		}, expectation{causes: "killed_externally", says: "running again 1s later"}},
		{"measured use outranks text", func(s *story) {
			s.report(proto.EventPressureRaised, proto.LimitPIDs, proto.Holder{CommandID: s.begin("storm"), Amount: 50})
			s.begin("kill 1")
			s.Console = []proto.LogRecord{{Time: s.Now, Message: "runtime: failed to create new OS thread"}, {Time: s.Now, Message: "goroutine 1"}}
			s.crash(proto.ReasonAgentCrashed, proto.Exit{Code: 2})
		}, expectation{"agent_crashed", "storm; kill 1", "printed: runtime: failed to create", "bulkhead log search box"}},
		{"a crash loop", func(s *story) {
			s.Sandbox.Spec.Command = []string{"serve"}
			s.crash(proto.ReasonAgentCrashed, proto.Exit{Code: 2})
			s.become(proto.StateCrashed, proto.ReasonAgentCrashed)
			s.become(proto.StateQuarantined, proto.ReasonCrashLoop)
		}, expectation{"agent_crashed agent_crashed", "serve", "it became quarantined", "bulkhead start box"}},
		{"paused", func(s *story) {
			s.become(proto.StatePaused, proto.ReasonPausedExternally)
			s.refuse("make", proto.CodeSandboxPaused)
		}, expectation{causes: "paused", says: "`make` was refused (sandbox_paused)"}},
		{"a start that damage prevents", func(s *story) {
			s.run("rm /etc/passwd")
			s.become(proto.StateFailed, proto.ReasonStartFailed)
		}, expectation{causes: "start_failed", suspects: "rm /etc/passwd"}},
		{"a container that was removed", func(s *story) {
			s.become(proto.StateMissing, proto.ReasonRemovedExternally)
			s.Sandbox.Step = &proto.Step{Action: proto.ActionRebuild, Sandbox: "box"}
		}, expectation{causes: "killed_externally", next: "bulkhead rebuild box --yes"}},
		{"a create that was undone", func(s *story) {
			s.become(proto.StateDeleting, proto.ReasonPullFailed)
			s.become(proto.StateDeleted, proto.ReasonPullFailed)
		}, expectation{causes: "start_failed", next: "bulkhead events sbx-1"}},
		{"no evidence, not even an event", func(s *story) {
			s.Sandbox.State, s.Sandbox.ChangedAt = proto.StateCrashed, s.Now
		}, expectation{causes: "unknown", suspects: "", next: "bulkhead start box"}},
		{"a deletion, with nothing else to tell", func(s *story) { s.become(proto.StateDeleted, proto.ReasonDeletedByUser) },
			expectation{causes: "stopped_by_user", says: "deleted on request"}},
		{"a stop and a deletion do not hide what came before", func(s *story) {
			s.hog("train")
			s.wait(time.Minute)
			s.become(proto.StateStopped, proto.ReasonStoppedByUser)
			s.become(proto.StateDeleting, proto.ReasonDeletedByUser)
			s.become(proto.StateDeleted, proto.ReasonDeletedByUser)
		}, expectation{causes: "oom", suspects: "train", next: "bulkhead history sbx-1"}},
	})
}

func TestDamage(t *testing.T) {
	const noLibc = "cat: error while loading shared libraries: libc.so.6: cannot open shared object file"
	check(t, []storyCase{
		{"a library", func(s *story) {
			s.run("touch /etc/motd")
			s.run("rm -f /lib/x86_64-linux-gnu/libc.so*")
			s.run("echo x > /etc/hosts")
			s.end(s.begin("cat"), complains(127, noLibc))
			s.end(s.begin("cat"), complains(127, noLibc))
		}, expectation{"system_damage", "rm -f /lib/x86_64-linux-gnu/libc.so*", "libc.so.6", "bulkhead rebuild box --yes"}},
		{"a directory", func(s *story) {
			s.run("sh -c 'cd; sudo rm -rf /usr/bin/'")
			s.end(s.begin("make"), notStarted(proto.CodeProgramNotFound))
		}, expectation{causes: "system_damage", suspects: "sh -c 'cd; sudo rm -rf /usr/bin/'"}},
		{"by a relative path", func(s *story) {
			s.run("cd /usr/bin; rm -f python3*")
			s.run("cd /usr/bin; cd -; rm -f python3")
			s.end(s.begin("sh -c python3"), complains(127, "sh: 1: python3: not found"))
		}, expectation{causes: "system_damage", suspects: "cd /usr/bin; rm -f python3*"}},
		{"a shell misses a program that it had found", func(s *story) {
			s.run("git log")
			s.run("apt-get purge git")
			s.end(s.begin("git log"), complains(127, "bash: /usr/bin/git: No such file or directory"))
		}, expectation{causes: "system_damage", suspects: "apt-get purge git"}},
		{"by a script whose text tells nothing", func(s *story) {
			s.run("./clean.sh")
			s.end(s.begin("ls"), notStarted(proto.CodeProgramNotFound))
		}, expectation{causes: "system_damage", suspects: "./clean.sh", says: "ls had worked"}},
		{"the list of users", func(s *story) {
			s.run("echo >/etc/passwd")
			s.end(s.begin("whoami"), complains(1, "whoami: cannot find name for user ID 0"))
		}, expectation{causes: "system_damage", suspects: "echo >/etc/passwd"}},
		{"a rebuild mends it", func(s *story) {
			s.run("rm /bin/make")
			s.event(proto.Event{Type: proto.EventOperationSucceeded, Operation: &proto.Operation{Kind: proto.OpRebuild}})
			s.end(s.begin("make"), notStarted(proto.CodeProgramNotFound))
		}, expectation{}},
	})
}

func TestTroubleThatGoesOn(t *testing.T) {
	check(t, []storyCase{
		{"pressure", func(s *story) {
			s.run("echo before")
			s.report(proto.EventPressureRaised, proto.LimitMemory, proto.Holder{CommandID: s.begin("train"), Amount: 230 * mib})
			s.degrade(proto.ReasonMemoryPressure)
		}, expectation{"degraded", "train", "close to its memory limit", "bulkhead ps box"}},
		{"pressure that has led to a kill", func(s *story) {
			s.degrade(proto.ReasonMemoryPressure)
			s.wait(time.Hour)
			s.hog("train")
		}, expectation{causes: "oom", suspects: "train"}},
		{"a main command, long after another incident", func(s *story) {
			s.hog("train")
			s.wait(time.Hour)
			s.degrade(proto.ReasonMainFailed)
		}, expectation{"degraded oom", "", "main_failed", "bulkhead log search box --log-file agent.log"}},
	})
}

func TestAt(t *testing.T) {
	asking := func(at time.Duration) func(*story) {
		return func(s *story) {
			s.Now = epoch.Add(2*time.Minute + 40*time.Second)
			s.hog("train")
			s.Now = epoch.Add(10 * time.Minute)
			s.end(s.begin("sleep 9"), proto.Result{Outcome: proto.OutcomeTimedOut})
			s.Now = epoch.Add(20 * time.Minute)
			s.become(proto.StateStopped, proto.ReasonStoppedByUser)
			s.Now = epoch.Add(30 * time.Minute)
			s.become(proto.StateRunning, "")
			s.wait(5 * time.Second)
			s.crash(proto.ReasonKilledExternally, proto.Exit{Code: 137})
			s.At = epoch.Add(at)
		}
	}
	check(t, []storyCase{
		{"a minute stands for all of it", asking(2 * time.Minute), expectation{causes: "oom", suspects: "train"}},
		{"a little off", asking(3 * time.Minute), expectation{causes: "oom", suspects: "train", says: "nothing was recorded at the very time"}},
		{"a calm time", asking(6 * time.Minute), expectation{causes: "unknown", says: "the sandbox was running"}},
		{"a command's own failure", asking(10 * time.Minute), expectation{causes: "timed_out", suspects: "sleep 9", says: "`sleep 9` timed out"}},
		{"in the middle of a stop", asking(25 * time.Minute), expectation{causes: "stopped_by_user"}},
		{"to the second", asking(30*time.Minute + 5*time.Second), expectation{causes: "killed_externally"}},
		{"an OOM just before a kill", func(s *story) {
			s.begin("sleep 60")
			s.hog("train")
			s.At = s.Now.Add(time.Millisecond)
			s.wait(time.Second)
			s.crash(proto.ReasonKilledExternally, proto.Exit{Code: 137})
		}, expectation{causes: "oom", suspects: "train"}},
		{"long after an OOM that a server stood by", func(s *story) {
			server := s.begin("serve")
			s.hog("train")
			s.wait(time.Hour)
			s.At = s.Now
			s.end(server, proto.Result{Outcome: proto.OutcomeCanceled, LimitsHit: []proto.Limit{proto.LimitMemory}})
		}, expectation{causes: "unknown", says: "`serve` was cancelled"}},
		{"when the call was made that was lost much later", func(s *story) {
			s.At = s.call(s.begin("make")).Time
			s.wait(time.Hour)
			s.crash(proto.ReasonHostReboot, proto.Exit{Code: 255})
		}, expectation{causes: "host_reboot", says: "`make` was lost"}},
		{"before it existed", asking(-time.Hour), expectation{causes: "unknown", says: "created only 1h later"}},
	})
}

func TestSamplesShowAPeakThatOnlyTheAgentSaw(t *testing.T) {
	s := newStory()
	s.hog("train")
	samples := Diagnose(&s.Record).Samples
	if len(samples) != 2 || samples[1].Memory != samples[1].MemoryLimit {
		t.Errorf("got %+v", samples)
	}
}
