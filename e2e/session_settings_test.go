package e2e

import (
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestSessionSettingsOutliveTheShell(t *testing.T) {
	t.Parallel()
	const secret = "value-of-the-key"
	sup := harness.StartSupervisor(t, harness.Options{})
	box := sup.Create(t, harness.SWEBench, proto.Spec{})
	cli := func(args ...string) string { t.Helper(); return sup.CLI(t, args...).OK(t) }
	in := func(session, script string) *proto.Result {
		t.Helper()
		return box.Do(t, proto.ExecRequest{Session: session, Script: script})
	}
	cli("session", "create", box.Name(), "made", "--source", "~/.bashrc", "--no-terminal", "--cwd", "/etc", "--env", "KEY="+secret)
	cli("exec", box.Name(), "--session", "used", "--user", "dev", "--cwd", "/usr", "--", "cd /")
	const look = `echo $(whoami) $PWD $(command -v python) $KEY; test -t 1 || echo no terminal`
	holds := func(after string) {
		t.Helper()
		for session, want := range map[string]string{"made": "root /etc /opt/env/bin/python " + secret + "\nno terminal\n", "used": "dev /usr\n"} {
			if got := in(session, look); got.Stdout != want || !got.Session.Fresh || !strings.Contains(got.Session.Notice, "restarted") {
				t.Fatalf("after %s, %s printed %q, want %q: %+v", after, session, got.Stdout, want, got.Session)
			}
			if got := in(session, "cd /"); got.Session.Fresh || got.Session.Notice != "" {
				t.Errorf("after %s, the second command in %s has %+v", after, session, got.Session)
			}
		}
	}
	restart := func() { cli("stop", box.Name()); cli("start", box.Name()) }

	sup.Docker(t, "kill", box.Container(t))
	harness.Eventually(t, "a restart", func() error {
		status := harness.Must(box.Status(harness.Context(t)))(t)
		return agentWant(status.Restarts == 1 && status.State == proto.StateRunning, "it is %s", status.State)
	})
	holds("a kill")

	sup.Kill()
	sup.Start(t)
	if got := in("made", "pwd"); got.Stdout != "/\n" || got.Session.Notice != "" {
		t.Errorf("a restart of the supervisor disturbed the shell: %q, %+v", got.Stdout, got.Session)
	}
	restart()
	holds("a restart of the supervisor, then of the sandbox")

	box.Sh(t, "useradd temporary; mkdir /temporary")
	cli("session", "create", box.Name(), "no-dir", "--cwd", "/temporary", "--user", "dev")
	cli("session", "create", box.Name(), "no-user", "--user", "temporary")
	cli("rebuild", box.Name(), "--yes")
	listed := harness.JSON[[]proto.Session](t, sup.CLI(t, "session", "ls", box.Name(), "-o", "json"))
	if len(listed) != 4 || listed[0].Name != "made" || listed[0].PID != 0 || !listed[0].NoTerminal {
		t.Errorf("%+v", listed)
	}
	cli("session", "interrupt", box.Name(), "made")
	holds("a rebuild")
	if got := in("no-dir", look); got.Stdout != "dev /testbed\n" || !strings.Contains(got.Session.Notice, `"/temporary" is gone`) {
		t.Errorf("%q, %+v", got.Stdout, got.Session)
	}
	_, err := box.Exec(harness.Context(t), proto.ExecRequest{Session: "no-user", Script: "true"})
	sessionRefused(t, err, proto.CodeUserNotFound)

	for what, shown := range map[string]string{
		"history":       cli("history", box.Name(), "-o", "json"),
		"status":        cli("status", box.Name(), "-o", "json"),
		"session ls":    cli("session", "ls", box.Name(), "-o", "json"),
		"the logs":      box.Sh(t, "cat /var/log/bulkhead/*"),
		"the container": sup.Docker(t, "inspect", box.Container(t)),
	} {
		if strings.Contains(shown, secret) {
			t.Errorf("%s shows the value of a session's variable", what)
		}
	}

	cli("session", "close", box.Name(), "made")
	cli("session", "close", box.Name(), "no-user")
	sup.Kill()
	sup.Start(t)
	restart()
	cli("session", "create", box.Name(), "used", "--cwd", "/tmp")
	for session, want := range map[string]string{"made": "root /testbed\n", "no-user": "root /testbed\n", "used": "root /tmp\n"} {
		if got := in(session, look); got.Stdout != want || got.Session.Notice != "" {
			t.Errorf("once it was closed or made again, %s printed %q, want %q: %+v", session, got.Stdout, want, got.Session)
		}
	}
}

func TestSessionDefaults(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{Config: "[defaults]\nsource = ['~/.bashrc']\nno_terminal = true\n"})
	create := func(flags ...string) string {
		name := harness.Name("box")
		sup.CLI(t, append([]string{"create", name, "--image", sup.Image(t, harness.SWEBench)}, flags...)...).OK(t)
		return name
	}
	prints := func(box, session, want, notice string) {
		t.Helper()
		got := sup.CLI(t, "exec", box, "--session", session, "--", `echo $(command -v python) $OWN; test -t 1 || echo no terminal`)
		if got.Stdout != want || !strings.Contains(got.Stderr, notice) || notice == "" && got.Stderr != "" {
			t.Errorf("session %s printed %q and %q, want %q and %q", session, got.Stdout, got.Stderr, want, notice)
		}
	}
	box := create()
	prints(box, "first-use", "/opt/env/bin/python\nno terminal\n", "")
	sup.CLI(t, "exec", box, "--shell", "--", `echo 'OWN=after-$VIRTUAL_ENV' >/tmp/own`).OK(t)
	sup.CLI(t, "session", "create", box, "made", "--source", "/tmp/own", "--no-terminal=false").OK(t)
	prints(box, "made", "/opt/env/bin/python after-/opt/env\n", "")
	sup.CLI(t, "rebuild", box, "--yes").OK(t)
	prints(box, "after-a-rebuild", "/opt/env/bin/python\nno terminal\n", "")

	prints(create("--source", "", "--no-terminal=false"), "s", "\n", "")
	prints(create("--source", "/absent", "--source", "/opt/env/bin/activate"), "s", "/opt/env/bin/python\nno terminal\n", `"/absent" is missing`)
}
