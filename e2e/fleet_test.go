package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestVerbsByLabel(t *testing.T) {
	t.Parallel()
	sup, run := harness.Shared(t), harness.Name("run")
	labelled := proto.Spec{Labels: map[string]string{"run": run}}
	broken, sound := sup.Create(t, harness.Busybox, labelled), sup.Create(t, harness.Busybox, labelled)
	bystander := sup.Create(t, harness.Busybox, proto.Spec{Labels: map[string]string{"run": run + "-other"}})
	byLabel := func(code int, args ...string) (outcomes []string) {
		t.Helper()
		out := sup.CLI(t, append(args, "--label", "run="+run, "-o", "json")...)
		if out.Code != code {
			t.Fatal(out)
		}
		for _, op := range harness.JSON[[]proto.Operation](t, out) {
			outcomes = append(outcomes, op.Sandbox+" "+string(op.State))
		}
		return outcomes
	}

	if got := byLabel(0, "stop"); len(got) != 2 || sound.Info(t).State != proto.StateStopped {
		t.Errorf("stop: %v", got)
	}
	sup.Docker(t, "rm", broken.Container(t))
	if got := byLabel(1, "start"); !slices.Contains(got, broken.Name()+" failed") || !slices.Contains(got, sound.Name()+" succeeded") {
		t.Errorf("start: %v", got)
	}
	for want, args := range map[string][]string{
		"the 2 sandboxes with the label": {"rm", "--label", "run=" + run},
		"not both":                       {"rm", "--yes", "--label", "run=" + run, bystander.Name()},
		"has no key":                     {"rm", "--yes", "--label", ""},
		"has no value":                   {"rm", "--yes", "--label", "run="},
	} {
		if out := sup.CLI(t, args...); out.Code == 0 || !strings.Contains(out.Stderr, want) {
			t.Errorf("want %q: %s", want, out)
		}
	}
	if first, again := byLabel(0, "rm", "--yes"), byLabel(0, "rm"); len(first) != 2 || len(again) != 0 || bystander.Info(t).State != proto.StateRunning {
		t.Errorf("rm: %v, and then %v", first, again)
	}
	if got := sup.CLI(t, "logs", "ls", sound.Name()).OK(t); !strings.Contains(got, string(proto.LogSupervisor)) {
		t.Errorf("logs ls: %s", got)
	}
}

func TestDefaultDeadlinesLeaveNothing(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	older := sup.Create(t, harness.Busybox, proto.Spec{})
	harness.Must(older.Snapshot(harness.Context(t), "older"))(t)
	sup.Options.Config = "[defaults]\nttl = \"1h\"\nidle_timeout = \"1s\"\n"
	sup.Restart(t)
	sup.CLI(t, "create", "from-older", "--from", "older").OK(t)
	for _, box := range []*harness.Sandbox{sup.Create(t, harness.Busybox, proto.Spec{}), sup.Sandbox(t, "from-older")} {
		if why := box.AwaitState(t, proto.StateDeleted).StateReason; why.Code != proto.ReasonExpired {
			t.Errorf("%s went for %+v", box.Name(), why)
		}
	}
	if left := sandboxesOnEngine(t, sup); !slices.Equal(left, []string{older.Name()}) {
		t.Errorf("the engine has %v", left)
	}
}

func TestTopQuitsOnQ(t *testing.T) {
	t.Parallel()
	term := startCLITerminal(t, harness.Shared(t).Command(t, "top"))
	term.expect(t, "\x1b[H")
	term.press(t, "xq")
	term.expectEnd(t, 0)
}
