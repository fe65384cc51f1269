package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// sleeperOwners maps the argument of each live sleep to the command that it belongs to.
func sleeperOwners(t *testing.T, b agentBox) map[string]string {
	t.Helper()
	owners := map[string]string{}
	for _, p := range b.processes(t, "") {
		if seconds, found := strings.CutPrefix(p.Args, "sleep "); found {
			owners[seconds] = p.CommandID
		}
	}
	return owners
}

func awaitSleeper(t *testing.T, b agentBox, seconds string) (owner string) {
	t.Helper()
	harness.Eventually(t, "sleep "+seconds, func() error {
		var found bool
		owner, found = sleeperOwners(t, b)[seconds]
		return agentWant(found, "it has not started")
	})
	return owner
}

func TestSudoIsAnOrdinaryCommand(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]harness.AgentOptions{
		"as root":                   {},
		"as dev":                    {Args: []string{"--user", "dev"}},
		"with an agent that is dev": {DockerFlags: []string{"--user", "dev"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startAgentBox(t, harness.SWEBench, options)
			b.Sh(t, `sudo sh -c 'echo "127.0.0.1 $(hostname)" >>/etc/hosts; echo "Defaults use_pty" >/etc/sudoers.d/pty'`)
			ways := []string{"sudo %s", "sudo -i %s", "sudo -u nobody %s", "sudo su - dev -c '%s'", "sudo runuser -u dev -- %s"}
			if name == "as root" {
				ways = append(ways, "su dev -c '%s'", "runuser -l dev -c '%s'")
			}

			t.Run("a daemon belongs to its command alone", func(t *testing.T) {
				owners := map[string]string{}
				for i, way := range ways {
					for j, session := range []string{"", "s"} {
						// The daemon leaves its session and loses its parent. It tells the command that it has, since sudo hangs up its terminal.
						seconds := fmt.Sprint(1000 + 10*i + j)
						start := fmt.Sprintf(way, fmt.Sprintf(`sh -c "setsid -f nohup sleep %s >/dev/null 2>&1; until pgrep -fx sleep.%[1]s; do :; done"`, seconds))
						r := b.Do(t, proto.ExecRequest{Script: start, Session: session})
						agentOutcome(t, r, proto.OutcomeExited, 0)
						owners[seconds] = r.ID
					}
				}
				owners["1999"] = b.Run(t, "sudo", "setsid", "-f", "sleep", "1999").ID
				awaitSleeper(t, b, "1999")
				for seconds, id := range owners {
					if got := sleeperOwners(t, b); fmt.Sprint(got) != fmt.Sprint(owners) {
						t.Fatalf("got %v, want %v", got, owners)
					}
					b.kill(t, id, 0)
					delete(owners, seconds)
				}
				if left := sleeperOwners(t, b); len(left) > 0 {
					t.Errorf("left running: %v", left)
				}
			})
			t.Run("a command that started later is not given the process", func(t *testing.T) {
				first := b.detach(t, proto.ExecRequest{Script: "read -r _; sudo sleep 500", OpenStdin: true})
				second := b.detach(t, proto.ExecRequest{Argv: []string{"sleep", "600"}})
				harness.Check(t, b.SendInput(harness.Context(t), first, proto.InputRequest{Data: "\n"}))
				awaitSleeper(t, b, "500")
				b.kill(t, second, 0)
				if got := sleeperOwners(t, b); len(got) != 1 || got["500"] != first {
					t.Errorf("got %v", got)
				}
				agentOutcome(t, b.kill(t, first, agentLong).Result, proto.OutcomeCanceled, 130)
			})
			t.Run("a timeout keeps the session", func(t *testing.T) {
				b.Do(t, proto.ExecRequest{Session: "s", Script: "V=kept"})
				for _, script := range []string{"sudo sleep 30", "sudo su - dev -c 'sleep 30'", `sudo sh -c 'trap "" TERM HUP; sleep 30'`} {
					r := b.Do(t, proto.ExecRequest{Session: "s", Script: script, Timeout: 1000})
					if agentOutcome(t, r, proto.OutcomeTimedOut, 124); r.Session.Ended || r.Fault != proto.FaultWorkload {
						t.Errorf("%s: got %+v and %+v", script, r, r.Session)
					}
					if r = b.Do(t, proto.ExecRequest{Session: "s", Script: "echo $V"}); r.Stdout != "kept\n" || len(sleeperOwners(t, b)) > 0 {
						t.Errorf("after %s: got %q, beside %v", script, r.Stdout, sleeperOwners(t, b))
					}
				}
			})
		})
	}
}

func TestShellTextIsNotInTheShellsArguments(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.SWEBench, harness.AgentOptions{})
	for script, want := range map[string]string{
		"pkill -f no-such-server; echo after":                                   "after\n",
		"pkill -f eval || echo none":                                            "none\n",
		"ps aux | grep -c 'no-such-serve[r]'; : no-such-server":                 "0\n",
		"time pgrep -cf no-such-server":                                         "0\n",
		"pgrep -cf no-such-server":                                              "0\n",
		"-x 2>/dev/null; echo $? $# $LINENO\necho $LINENO; env | grep -ci ^_bh": "127 0 1\n2\n0\n",
	} {
		if r := b.script(t, script); r.Stdout != want || r.Outcome != proto.OutcomeExited {
			t.Errorf("%q: got %+v", script, r)
		}
	}
	agentOutcome(t, b.script(t, "python3 -c 'import os; os.abort()'"), proto.OutcomeSignaled, 134)
	agentOutcome(t, b.script(t, "set -e; false; echo not reached"), proto.OutcomeExited, 1)
	agentOutcome(t, b.script(t, "if true; then"), proto.OutcomeExited, 2)
}

func TestKillListsWhatItEnded(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.SWEBench, proto.Spec{})
	start := func(id string) {
		harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{ID: id, Script: "tmux new -d -s one; echo ready; sleep 600"}))(t)
		harness.Must(box.Expect(harness.Context(t), id, proto.ExpectRequest{Patterns: []string{"ready"}, Timeout: agentLong}))(t)
		box.Sh(t, "tmux new -d -s two 'sleep 700'; until pgrep -fx 'sleep 700'; do sleep 0.01; done")
	}
	start("a")
	reply := harness.JSON[proto.Command](t, sup.CLI(t, "kill", box.Name(), "a", "--grace", "100ms", "-o", "json"))
	for _, want := range []string{"tmux", "sleep 700"} {
		if !slices.ContainsFunc(reply.Killed, func(p proto.Process) bool { return strings.HasPrefix(p.Args, want) }) || reply.KilledCount != len(reply.Killed) {
			t.Errorf("want %q among %d: %+v", want, reply.KilledCount, reply.Killed)
		}
	}
	start("b")
	out := sup.CLI(t, "kill", box.Name(), "b", "--grace", "100ms")
	agentSays(t, out.OK(t)+out.Stderr, "tmux new", "sleep 700")
	if again := harness.Must(box.Kill(harness.Context(t), "b", proto.KillRequest{}))(t); again.KilledCount != 0 || again.Result.Fault != proto.FaultNone {
		t.Errorf("got %+v", again)
	}
}
