package e2e

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const makeNonBlocking = `python3 -c 'import os; os.set_blocking(1, False)'`

func TestSessionOnATaskImage(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.SWEBench, proto.Spec{})
	sup.CLI(t, "session", "create", box.Name(), "plain", "--no-terminal").OK(t)
	in := func(session, script string) proto.ExecRequest {
		return proto.ExecRequest{Session: session, Script: script, Timeout: proto.MillisOf(harness.WaitLimit / 2)}
	}
	says := func(t *testing.T, req proto.ExecRequest, want string) *proto.Result {
		t.Helper()
		got := box.Do(t, req)
		if got.Stdout != want || got.ExitStatus() != 0 {
			t.Fatalf("%q in %s: %s %d, %.300q, want %.300q", req.Script, req.Session, got.Outcome, got.ExitStatus(), got.Stdout, want)
		}
		return got
	}
	both := []string{"terminal", "plain"}

	t.Run("with no terminal, a command prints what a plain exec does", func(t *testing.T) {
		for _, script := range []string{
			`jq -n '{a:1}'`, `touch 'a b' é; ls`, `sudo git log`, `git -c color.ui=auto log --stat`, `timeout 30 bash -ic true 2>/dev/null`,
			`for fd in 0 1 2; do test -t $fd; echo $?; done; tty; cat /dev/tty`, `env | grep -v '^\(_\|SHLVL\)=' | sort`, `grep '^Sig[IB]' /proc/self/status`,
			`echo a >/dev/stdout; echo b >/dev/stderr`, `python3 -m unittest nothing 2>&1 | head -3`, `seq 99 | less`,
		} {
			want := box.Do(t, proto.ExecRequest{Script: script, MergeStreams: true})
			if got := box.Do(t, in("plain", script)); got.Stdout != want.Stdout || got.ExitStatus() != want.ExitStatus() {
				t.Errorf("%s\nsession: %d %q\n   exec: %d %q", script, got.ExitStatus(), got.Stdout, want.ExitStatus(), want.Stdout)
			}
		}
		if got := box.Do(t, in("terminal", `jq -n '{a:1}'`)); !strings.Contains(got.Stdout, "\x1b[") {
			t.Errorf("by default a session has no terminal: %q", got.Stdout)
		}
	})
	t.Run("with no terminal, input is a pipe", func(t *testing.T) {
		req := in("plain", "test -p /dev/stdin && cat")
		req.Encoding, req.Stdin = proto.EncodingBase64, base64.StdEncoding.EncodeToString([]byte(strings.Repeat("a\xff\x00\r\x03\x04", 50_000)))
		says(t, req, req.Stdin)
		req.Script = "true" // it leaves all of its input unread
		says(t, req, "")

		req = in("plain", "echo ready; cat")
		req.OpenStdin, req.Stdin = true, "first\n"
		id := sessionStart(t, box, req, "first")
		harness.Check(t, box.SendInput(harness.Context(t), id, proto.InputRequest{Data: "second\x04", Close: true}))
		if got := harness.Must(box.Wait(harness.Context(t), id))(t); got.Stdout != "ready\nfirst\nsecond\x04" {
			t.Errorf("%.200q", got.Stdout)
		}

		req = in("plain", "true")
		req.Terminal = &proto.WindowSize{}
		sessionRefused(t, box.Do(t, req).Error, proto.CodeInvalidRequest)
	})
	t.Run("with no terminal, closing ends all but jobs under nohup", func(t *testing.T) {
		sup.CLI(t, "session", "create", box.Name(), "jobs", "--no-terminal", "--user", "dev", "--cwd", "/tmp").OK(t)
		box.Do(t, in("jobs", `mkfifo go; sleep 705 & disown; nohup sh -c 'touch safe; read x <go; echo late && touch survived' & until test -e safe; do sleep 0.01; done`))
		sup.CLI(t, "session", "close", box.Name(), "jobs").OK(t)
		box.Do(t, proto.ExecRequest{User: "dev", Script: "echo >/tmp/go", Timeout: proto.MillisOf(harness.WaitLimit / 2)})
		harness.Eventually(t, "only the job under nohup", func() error {
			got := box.Run(t, "sh", "-c", "ls /tmp/survived && ! pgrep -af '^sleep 705'")
			return agentWant(got.ExitStatus() == 0, "%s%s", got.Stdout, got.Stderr)
		})
	})
	t.Run("a timeout and an interrupt keep the shell's state", func(t *testing.T) {
		for _, session := range both {
			says(t, in(session, "V=kept"), "")
			for _, script := range []string{"sleep 600", "while :; do :; done"} {
				req := in(session, script+"; echo no")
				req.Timeout = 200
				if got := box.Do(t, req); got.Outcome != proto.OutcomeTimedOut || got.Stdout != "" {
					t.Errorf("%s: %+v", session, got)
				}
				id := sessionStart(t, box, in(session, "echo ready; "+req.Script), "ready")
				harness.Must(box.InterruptSession(harness.Context(t), session))(t)
				if got := harness.Must(box.Wait(harness.Context(t), id))(t); got.Outcome != proto.OutcomeCanceled || got.Stdout != "ready\n" {
					t.Errorf("%s: %+v", session, got)
				}
			}
			says(t, in(session, "echo $V"), "kept\n")
		}
	})
	t.Run("lines are whole", func(t *testing.T) {
		long := "sleep 20" + strings.Repeat(" 1 2 3 4 5 6 7", 20)
		for _, session := range both {
			script := long + ` & until grep -q sleep /proc/$!/comm; do :; done; ps aux; kill $!`
			if got := box.Do(t, in(session, script)); !strings.Contains(got.Stdout, long+"\n") {
				t.Errorf("%s: %s", session, got.Stdout)
			}
		}
	})
	t.Run("a non-blocking stdout does not reach the next command", func(t *testing.T) {
		for _, session := range both {
			says(t, in(session, makeNonBlocking), "")
			says(t, in(session, `python3 -c 'import os; print(os.get_blocking(1), os.get_blocking(2))'`), "True True\n")
			req := in(session, "seq 200000")
			req.MaxOutput = 4 << 20
			says(t, req, agentSeq(200000))
		}
	})
	t.Run("no change to the terminal reaches the next command", func(t *testing.T) {
		harness.Must(box.CreateSession(harness.Context(t), proto.SessionRequest{Name: "dev", User: "dev"}))(t)
		const look = `stty -a </dev/tty; read -t 0 </dev/tty || echo nothing typed; test $(ps -o tpgid= $$) = $$ && echo foreground`
		want := box.Do(t, in("dev", look)).Stdout
		if !strings.Contains(want, "columns 500") || !strings.HasSuffix(want, "nothing typed\nforeground\n") {
			t.Fatalf("a new session shows %q", want)
		}
		python := func(code string) string { return "python3 -c 'import fcntl, os, signal, termios; " + code + "'" }
		for _, script := range []string{
			"stty raw echo tostop olcuc intr x </dev/tty", "stty rows 5 cols 20 </dev/tty",
			python("termios.tcflow(1, termios.TCOOFF)"), python("fcntl.ioctl(1, termios.TIOCEXCL)"),
			python("signal.signal(signal.SIGTTOU, signal.SIG_IGN); os.setpgid(0, 0); os.tcsetpgrp(1, os.getpid())"),
		} {
			says(t, in("dev", script), "")
			says(t, in("dev", look), want)
		}
		req := in("dev", "true")
		req.Terminal = &proto.WindowSize{Rows: 10, Cols: 40}
		says(t, req, "")
		says(t, in("dev", look), want)
	})
	t.Run("job control gives a job the terminal", func(t *testing.T) {
		const inForeground = `python3 -c 'import os; print(os.tcgetpgrp(1) == os.getpid())'`
		says(t, in("terminal", "set -m"), "")
		says(t, in("terminal", inForeground), "True\n")
		says(t, in("terminal", "set +m"), "")
		says(t, in("terminal", inForeground+"; ls -1 /proc/self/fd"), "False\n0\n1\n2\n3\n")
	})
	t.Run("su says that it changed nothing", func(t *testing.T) {
		for _, session := range both {
			if got := sup.CLI(t, "exec", box.Name(), "--session", session, "--", "su - dev"); got.Code != 0 || !strings.Contains(got.Stderr, "--user") {
				t.Errorf("%s: %+v", session, got)
			}
			if got := says(t, in(session, "whoami; su - dev -c whoami"), "root\ndev\n"); got.Session.Notice != "" {
				t.Errorf("%s: %+v", session, got.Session)
			}
		}
	})
	t.Run("the notice says what a fresh shell has", func(t *testing.T) {
		for _, session := range both {
			for ending, want := range map[string]struct{ notice, state string }{
				"exit":       {"the same directory and exported variables", "2 /usr\n"},
				"exec bash":  {"the directory and exported variables from before", "1 /etc\n"},
				"kill -9 $$": {"the directory and exported variables from before", "1 /etc\n"},
			} {
				says(t, in(session, "export B=1; cd /etc"), "")
				ended := box.Do(t, in(session, "export B=2; cd /usr; "+ending))
				fresh := says(t, in(session, "echo $B $PWD"), want.state)
				if !strings.Contains(ended.Session.Notice, want.notice) || !strings.Contains(fresh.Session.Notice, want.notice) {
					t.Errorf("%s in %s: %+v, then %+v", ending, session, ended.Session, fresh.Session)
				}
			}
		}
	})
}

// A write to a terminal holds a lock until all of it has been read. If bash waits for that lock with a
// signal pending, it spins in the kernel, and uses up the CPU time that the agent needs in order to read.
func TestSessionTimesOutBesideAFloodUnderACPULimit(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.Debian, proto.Spec{Limits: proto.Limits{CPUs: 0.3}})
	container := box.Container(t)
	t.Cleanup(func() {
		if t.Failed() { // or the container could not be removed
			sup.TryDocker(t, "update", "--cpus", "2", container)
		}
	})
	box.Do(t, proto.ExecRequest{Session: "s", Script: "V=kept; dd if=/dev/zero bs=16M &", MaxOutput: 100})
	for round := range 20 {
		got := box.Do(t, proto.ExecRequest{Session: "s", Script: "sleep 30", Timeout: proto.MillisOf(100 * time.Millisecond), MaxOutput: 100})
		if got.Outcome != proto.OutcomeTimedOut || got.Session.Ended {
			t.Fatalf("round %d: %s, %+v", round, got.Outcome, got.Session)
		}
	}
	if got := box.Do(t, proto.ExecRequest{Session: "s", Script: `test "$V" = kept`, MaxOutput: 100}); got.ExitStatus() != 0 {
		t.Errorf("the shell's state is lost: %+v", got.Session)
	}
	sup.CLI(t, "rm", box.Name(), "--yes").OK(t)
}
