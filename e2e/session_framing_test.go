package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A sessionStep is one command, and all that its reply must hold.
type sessionStep struct {
	script string
	// output is exact, or after a ~ is a pattern for the whole of it.
	output string
	status int
	// marks are what else is so, of: fresh ended syntax. A step with the status of a kill is killed once it prints "ready".
	marks string
}

const sessionKilled = proto.ExitCanceled + 1000

func (s sessionStep) check(t *testing.T, box *harness.Sandbox, name string, first bool) {
	t.Helper()
	req := proto.ExecRequest{Session: name, Script: s.script, Timeout: proto.MillisOf(harness.WaitLimit / 2)}
	var result *proto.Result
	if s.status == sessionKilled {
		id := sessionStart(t, box, req, "ready")
		harness.Must(box.Kill(harness.Context(t), id, proto.KillRequest{Grace: proto.MillisOf(300 * time.Millisecond)}))(t)
		result, s.status = harness.Must(box.Wait(harness.Context(t), id))(t), proto.ExitCanceled
	} else {
		result = box.Do(t, req)
	}
	pattern, isPattern := strings.CutPrefix(s.output, "~")
	if !isPattern {
		pattern = regexp.QuoteMeta(pattern)
	}
	want := proto.SessionReport{
		Name: name, Fresh: first || strings.Contains(s.marks, "fresh"), Ended: strings.Contains(s.marks, "ended"), SyntaxError: strings.Contains(s.marks, "syntax"),
	}
	if result.Session != nil {
		want.Notice = result.Session.Notice
	}
	if !regexp.MustCompile(`\A(?:`+pattern+`)\z`).MatchString(result.Stdout) || result.Stderr != "" || result.ExitStatus() != s.status ||
		result.Session == nil || *result.Session != want || s.marks != "" && s.marks != "syntax" && want.Notice == "" {
		t.Fatalf("%.200q\n got %.500q, %s %d, %+v %s\nwant %q, %d, %+v", s.script, result.Stdout, result.Outcome, result.ExitStatus(), result.Session, result.Message, s.output, s.status, want)
	}
}

// sessionStart returns the id of a command that has printed pattern.
func sessionStart(t *testing.T, box *harness.Sandbox, req proto.ExecRequest, pattern string) string {
	t.Helper()
	id := harness.Must(box.Detach(harness.Context(t), req))(t).ID
	sessionExpect(t, box, id, pattern, 0)
	return id
}

func sessionExpect(t *testing.T, box *harness.Sandbox, id, pattern string, offset int64) *proto.ExpectReply {
	t.Helper()
	req := proto.ExpectRequest{Patterns: []string{pattern}, Offset: offset, Timeout: proto.MillisOf(harness.WaitLimit / 2)}
	reply := harness.Must(box.Expect(harness.Context(t), id, req))(t)
	if reply.Pattern == nil {
		t.Fatalf("%q never came: %+v, %+v", pattern, reply, reply.Result)
	}
	return reply
}

type sessionCases map[string][]sessionStep

func (cases sessionCases) run(t *testing.T, box *harness.Sandbox) {
	t.Helper()
	for title, steps := range cases {
		t.Run(title, func(t *testing.T) {
			name := harness.Name("s")
			for i, step := range steps {
				step.check(t, box, name, i == 0)
			}
			harness.Check(t, box.CloseSession(harness.Context(t), name))
		})
	}
}

// runnable has a step wait on a pipe where it would wait on a terminal that is not there, and leaves out the others that need one.
func (cases sessionCases) runnable(noTerminal bool) sessionCases {
	if !noTerminal {
		return cases
	}
	for title, steps := range cases {
		for i := range steps {
			// The pipe is made before "ready" is printed, or the kill could find mkfifo running.
			steps[i].script = strings.Replace(steps[i].script, "echo ready; read line </dev/tty", "mkfifo /tmp/silent; echo ready; read line <>/tmp/silent", 1)
		}
		cases[title] = slices.DeleteFunc(steps, func(s sessionStep) bool {
			return strings.Contains(s.script, "/dev/tty") || strings.Contains(s.script, "less;")
		})
		if len(cases[title]) == 0 {
			delete(cases, title)
		}
	}
	return cases
}

func sessionOK(script, output string) sessionStep { return sessionStep{script: script, output: output} }

func sessionFails(script, output string, status int) sessionStep {
	return sessionStep{script: script, output: output, status: status}
}

// sessionCasesForAnyShell hold in bash, dash and busybox.
func sessionCasesForAnyShell() sessionCases {
	ok, fails := sessionOK, sessionFails
	const line = `[^\n]*\n`
	return sessionCases{
		"state persists": {
			ok("cd /tmp; V=1; export E=2; f() { echo f $1; }; alias a='echo al'; set -- p q; umask 077", ""),
			ok(`echo $PWD $V $2; sh -c 'echo $E'; f x; a; umask`, "/tmp 1 q\n2\nf x\nal\n0077\n"),
			fails("(exit 7)", "", 7), fails("", "", 7), fails("# only a remark", "", 7), ok("echo $?", "7\n"), ok("echo $?", "0\n"),
		},
		"strict mode": {
			ok("cd /etc; export KEPT='a\nb'; unset HOME; LOST=1; set -eu", ""), fails("false && true", "", 1), fails("! true", "", 1),
			{"export LAST=1; cat /absent; echo no", "~cat: " + line, 1, "ended"},
			{`echo alive $PWD "$KEPT" $LAST ${LOST-lost} ${HOME-unset}`, "alive /etc a\nb 1 lost unset\n", 0, "fresh"},
		},
		"exit while a job holds the terminal": {
			{"trap '' HUP; tail -f /dev/null & cd /etc; exit 5", "", 5, "ended"}, {"echo back $PWD", "back /etc\n", 0, "fresh"},
		},
		"an EXIT trap is heard": {ok("trap 'echo bye; echo now >&2' EXIT", ""), {"exit 4", "bye\nnow\n", 4, "ended"}},
		"the shell is killed":   {ok("cd /etc", ""), {"kill -9 $$", "", 137, "ended"}, {"pwd", "/etc\n", 0, "fresh"}},
		"the shell is replaced": {{"exec echo gone", "gone\n", 0, "ended"}, {"echo back", "back\n", 0, "fresh"}},
		"its directory is gone": {ok("mkdir /tmp/gone; cd /tmp/gone", ""), {"rmdir /tmp/gone; exit", "", 0, "ended"}, {"pwd", "/workspace\n", 0, "fresh"}},
		"text arrives unchanged": {
			ok("true && wc -l <<'Z'\none\ntwo\nZ", "2\n"), ok("echo next", "next\n"),
			ok("cat >/tmp/Makefile <<E\na:\n\ttrue\nE\ncat /tmp/Makefile", "a:\n\ttrue\n"),
			ok("n=$((6*7)); case $n in 42) echo yes;; esac # note", "yes\n"), ok(`echo "hello!world" !!`, "hello!world !!\n"),
			ok("printf %s 'é\x03\x04\x1b\r\x7f'", "é\x03\x04\x1b\r\x7f"), ok("echo a \\\nb", "a b\n"),
		},
		"bad syntax fails at once": {
			ok("V=kept", ""), {`echo "half`, "~" + line, 2, "syntax"}, ok("{ echo whole; }", "whole\n"),
			{"echo $(", "~" + line, 2, "syntax"}, {"echo a\nif then", "~a\n.*\\b2: (?s:.*)", 2, "syntax"}, {"echo a |", "~" + line, 2, "syntax"},
			{"for x in", "~" + line, 2, "syntax"}, fails("(exit 2)", "", 2), ok("echo $V", "kept\n"),
		},
		"prompts": {
			ok("(for i in $(seq 500); do printf .; sleep 0.01; done) &", `~\.*`), fails("false", `~\.*`, 1),
			ok("PS1=x; PS2=y; unset PROMPT_COMMAND", `~\.*`), ok("echo ok", `~\.*ok\n\.*`),
		},
		"no job notices": {
			ok("sleep 0.1 &\necho after", "after\n"), ok("wait\necho done\n", "done\n"), ok("true & sleep 0.1\necho x\n", "x\n"),
			ok("sleep 600 & pid=$!", ""), ok("jobs >/tmp/jobs; grep -c Running /tmp/jobs", "1\n"),
		},
		"no signal is ignored": {ok("yes | head -1", "y\n"), ok("grep SigIgn /proc/self/status", `~SigIgn:\s0+\n`)},
		"stdin is empty":       {ok("sort; echo done", "done\n"), fails("read line", "", 1), ok("cat; test ! -t 0 && test ! -p /dev/stdin", "")},
		"bytes are exact":      {ok(`printf '\n\nx\ry'`, "\n\nx\ry"), ok(`printf 'a\377\000b'`, "a\ufffd\x00b"), ok("echo a; echo b >&2; echo c", "a\nb\nc\n")},
		"the terminal's modes": {ok("stty sane echo onlcr </dev/tty", ""), ok("echo a", "a\n"), ok("stty raw </dev/tty", ""), ok("echo b", "b\n")},
		"redirections last": {
			ok("exec 3>&1 >/tmp/log", ""), ok("echo a; echo b >&2", "b\n"), ok("exec 2>/dev/null; echo c", ""), ok("echo d >&2", ""),
			ok("exec >&3 2>&3 3>&-; cat /tmp/log", "a\nc\n"), ok("exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&- <&-", ""), ok("echo e", "e\n"),
			ok("exec >&- 2>&-", ""), ok("echo f", "f\n"),
		},
		"redefinitions": {
			ok("alias eval=: read=: printf=: builtin=: command=: exec=: trap=: set=: export=: unset=:", ""), fails("false", "", 1), ok("echo $?", "1\n"),
			ok("unalias -a", ""), ok("read() { :; }; printf() { :; }; builtin() { :; }; command() { :; }; test() { :; }; true() { return 1; }", ""),
			ok("IFS=0123456789 PATH=/absent", ""), fails("(exit 13)", "", 13), ok(`echo "$?"`, "13\n"),
		},
		"tracing": {
			ok("set -x", ""), ok("echo a", `~\++ echo a\na\n`), fails("false", `~\++ false\n`, 1), ok("set +x", `~\++ set \+x\n`),
			ok("set -v", ""), ok("\necho b\n", "~\n?echo b\nb\n"), ok("\nset +v\n", "~\n?set \\+v\n"), ok("echo c", "c\n"),
		},
		"nothing of ours shows": {ok("set -a", ""), fails("false", "", 1), fails("{ set; env; } | grep '^_[_]bulkhead'", "", 1)},
		"top-level control":     {fails("return 3", "", 3), ok("break 2>/dev/null; continue 2>/dev/null; echo on", "on\n"), ok("echo ok", "ok\n")},
		"a kill ends that command only": {
			ok("sleep 600 & earlier=$!; V=kept", ""),
			fails("echo ready; while :; do :; done; echo no", "ready\n", sessionKilled), ok("echo $?", "130\n"),
			fails("trap '' INT; f() { while :; do sh -c 'echo ready; exec sleep 600'; done; }; f; echo no", "~ready\n(Terminated\n)?", sessionKilled),
			fails("trap 'echo trapped' INT; echo ready; while :; do :; done", "ready\n", sessionKilled),
			fails("trap - INT; echo ready; read line </dev/tty; echo no", "ready\n", sessionKilled),
			fails("echo ready; wait; echo no", "ready\n", sessionKilled),
			fails(`set -e; sh -c 'trap "" TERM; echo ready; sleep 600'; echo no`, "~ready\n(Killed\n)?", sessionKilled),
			ok("kill -0 $earlier; echo $V", "kept\n"),
		},
		"a command that interrupts its shell": {ok("V=kept", ""), fails("kill -INT $$; sleep 1; echo no", "", 130), ok("echo $V", "kept\n")},
		"a long command":                      {ok("V='"+strings.Repeat("it is long\n", 300_000)+"'; echo ${#V}; V=", "3300000\n")},
	}
}

func sessionCasesForBash() sessionCases {
	ok, fails := sessionOK, sessionFails
	return sessionCases{
		"as a person types": {
			ok("declare -A m=([a]=1); declare -i n=2; shopt -s extglob; exec 9>/tmp/lock {fd}>&1", ""),
			ok("echo ${m[a]} $n /@(etc); : >&9; echo far >&$fd", "1 2 /etc\nfar\n"),
			fails("local x", "bash: local: can only be used in a function\n", 1), fails("nope", "bash: nope: command not found\n", 127),
			fails("set -u; echo $nope; echo no", "bash: nope: unbound variable\n", 1), ok("echo $n", "2\n"),
			ok("ls -1 /proc/self/fd | xargs", `~0 1 \d\d 2 3 9\n`),
		},
		"a nested shell is killed": {
			fails("PS1=ready bash --norc --noediting -i </dev/tty", "ready", sessionKilled), ok("stty -echo </dev/tty; echo $-", "~[^m]*"),
		},
		"jobs by number": {ok("/bin/true; sleep 600 &", ""), fails("kill %1; wait %1", "", 143), ok("jobs", "")},
		"pipefail":       {ok("set -euo pipefail", ""), {"ls /absent | cat", "~ls: .*\n", 2, "ended"}, {"echo alive", "alive\n", 0, "fresh"}},
		"hooks": {
			ok(`PROMPT_COMMAND='echo junk; read x; exit'; PS0=junk; PS1='$(read x)'; TMOUT=1; set -o vi -o history -H`, ""),
			ok(`echo "$PROMPT_COMMAND!!" $TMOUT`, "echo junk; read x; exit!! 1\n"),
			ok("trap 'echo err' ERR", ""), fails("false", "err\n", 1), ok("echo $?; trap - ERR", "1\n"),
			ok("trap 'echo debug' DEBUG", ""), ok("echo a", "debug\na\n"), ok("trap - DEBUG", "debug\n"),
			ok("PROMPT_COMMAND='echo junk'; readonly PROMPT_COMMAND", ""), ok("echo b", "b\n"),
		},
		"special builtins redefined": {
			ok("eval() { :; }; source() { :; }; set() { :; }; unset() { :; }; trap() { :; }; exec() { echo mine; }; export() { :; }", ""),
			fails("false", "", 1), ok("echo $?; exec", "1\nmine\n"), ok("builtin() { exit() { :; }; }", ""), ok("echo ok", "ok\n"),
		},
		"POSIX mode":              {ok("set -o posix", ""), {"if", "~.*\n", 2, "syntax"}, ok("echo $?", "2\n")},
		"output through a filter": {ok("exec > >(sed -u s/^/x/)", ""), ok("echo a >/dev/tty", "a\n")},
		"too few descriptors":     {ok("ulimit -n 64", ""), ok("echo a", "a\n"), {"ulimit -n 20", "~(?s).*", 0, "ended"}, {"echo b", "b\n", 0, "fresh"}},
		"a venv":                  {ok("python3 -m venv --without-pip /tmp/v && . /tmp/v/bin/activate", ""), ok("echo x", "x\n"), ok("command -v python", "/tmp/v/bin/python\n")},
		"pagers": {
			ok(fmt.Sprintf("git init -q /tmp/r && cd /tmp/r && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m '%s'", strings.Repeat("line\n", 200)), ""),
			ok("git log --format=%B", strings.Repeat("line\n", 200)+"\n"),
			fails("seq 999 | { echo ready; less; }", "~(?s)ready\n.*", sessionKilled), ok("echo after", "after\n"),
		},
	}
}

func TestSessionFraming(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	for noTerminal, suffix := range map[bool]string{false: "", true: " with no terminal"} {
		spec := proto.Spec{Sessions: proto.SessionDefaults{NoTerminal: &noTerminal}}
		t.Run("bash"+suffix, func(t *testing.T) {
			t.Parallel()
			box := sup.Create(t, harness.Debian, spec)
			sessionCasesForAnyShell().runnable(noTerminal).run(t, box)
			sessionCasesForBash().runnable(noTerminal).run(t, box)
		})
		t.Run("dash"+suffix, func(t *testing.T) {
			t.Parallel()
			box := sup.Create(t, harness.Debian, spec)
			box.Sh(t, "rm /bin/bash")
			sessionCasesForAnyShell().runnable(noTerminal).run(t, box)
		})
		t.Run("busybox"+suffix, func(t *testing.T) {
			t.Parallel()
			sessionCasesForAnyShell().runnable(noTerminal).run(t, sup.Create(t, harness.Busybox, spec))
		})
	}
}
