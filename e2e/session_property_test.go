package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A scriptMaker makes random commands that depend on what came before them. It leaves
// out the shell's own complaints, which are worded differently for a person.
type scriptMaker struct{ *rand.Rand }

func (m scriptMaker) pick(choices ...string) string { return choices[m.IntN(len(choices))] }

func (m scriptMaker) word() string {
	return m.pick(
		`plain`, `"two  words"`, `'it'\''s'`, `"bang!bang"`, `'$not'`, "'a\tb'", "'one\ntwo'", `é世`, `$'\e[1m\r\x01\x7f'`, `''`, `\#`, `back\\slash`, `{1..3}`,
		`$a`, `"$b"`, `"${list[@]}"`, `${#a}`, `"$?"`, `$?`, `"$1"`, `$#`, `$((n * 2 + 1))`, `"${PWD##*/}"`, `"$(printenv b)"`, "`echo tick`", `/et?`,
	)
}

func (m scriptMaker) simple() string {
	name, status := m.pick("a", "b"), m.IntN(4)*m.IntN(86)
	return strings.NewReplacer("WORD", m.word(), "OTHER", m.word(), "NAME", name, "STATUS", fmt.Sprint(status)).Replace(m.pick(
		"echo WORD OTHER", "echo WORD OTHER", "printf %s WORD", "echo WORD >&2", "/bin/echo WORD", `printf '%q\n' WORD`, `printf '\377'`,
		"NAME=WORD", "NAME+=WORD", "export NAME", "unset NAME", "declare NAME=WORD", "list+=(WORD)", "((n++))", "set -- WORD OTHER", "shift",
		"true", "false", "(exit STATUS)", "sh -c 'exit STATUS'", "! true", "[[ $a == WORD ]]", "cd /usr", "cd /", "f WORD", "g",
		"read -r NAME", "read -r NAME <<<WORD", "cat", "seq 3000", "IFS=WORD", "unset IFS", "set -f", "set +f", "set -o pipefail", "set -e", "set +e", "set +e",
		"{ echo job & wait $!; }", "echo WORD >&3", "trap 'echo trapped $?' ERR", "trap - ERR",
	))
}

func (m scriptMaker) command(depth int) string {
	if depth == 0 || m.IntN(3) == 0 {
		return m.simple()
	}
	return strings.NewReplacer("ONE", m.command(depth-1), "TWO", m.command(depth-1), "SIMPLE", m.simple()).Replace(m.pick(
		"ONE; TWO", "ONE\nTWO", "ONE && TWO", "ONE || TWO", "{ ONE; } 2>&1 3>&1 | cat", "( ONE )", "{ ONE; } >/dev/null", "if ONE; then TWO; fi",
		"for i in 1 2; do ONE; done", "case $a in '') ONE;; *) TWO;; esac", "g() { local a=inner; SIMPLE; }", "b=$( SIMPLE )",
		"{ cat <<E\n\t$a $(echo sub) ! '\nE\n}", "{ cat <<-'E'\n\t$a \"\n\tE\n}", "{ # it's a remark\nONE\n}",
	))
}

// TestSessionAgreesWithBash gives each command to a session, and all of them to one plain
// bash, where a line between them notes the status without changing it.
func TestSessionAgreesWithBash(t *testing.T) {
	t.Parallel()
	box := harness.Shared(t).Create(t, harness.Debian, proto.Spec{})
	const opening = `exec 2>&1 3>&1; f() { echo "f $*"; return 2; }; g() { :; }`
	const note = `note() { local s=$?; printf '<%d>' "$s"; return "$s"; }`
	for seed := range uint64(40) {
		maker := scriptMaker{rand.New(rand.NewPCG(seed, 4))}
		commands := []string{opening}
		for range 25 {
			commands = append(commands, strings.ReplaceAll(maker.command(3), "g() { local a=inner; g; }", "g"))
		}
		plain := box.Do(t, proto.ExecRequest{Script: note + "\n" + strings.Join(commands, "\nnote && :\n") + "\nnote && :"})

		var transcript strings.Builder
		var last *proto.Result
		for _, command := range commands {
			last = box.Do(t, proto.ExecRequest{Session: "s", Script: command})
			if transcript.WriteString(last.Stdout); last.Session.Ended {
				break
			}
			fmt.Fprintf(&transcript, "<%d>", last.ExitStatus())
			if !strings.HasPrefix(plain.Stdout, transcript.String()) {
				from := max(0, transcript.Len()-len(last.Stdout)-8)
				t.Fatalf("seed %d, at %q:\nsession %.300q\n   bash %.300q\nof %q", seed, command, transcript.String()[from:], plain.Stdout[min(from, len(plain.Stdout)):], commands)
			}
		}
		if transcript.String() != plain.Stdout || last.ExitStatus() != plain.ExitStatus() {
			t.Fatalf("seed %d: the session ended with %+v, and bash with status %d after %q", seed, last, plain.ExitStatus(), plain.Stdout[max(0, len(plain.Stdout)-300):])
		}
		harness.Check(t, box.CloseSession(harness.Context(t), "s"))
	}
}
