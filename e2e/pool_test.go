package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/anydriver"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// sandboxesOnEngine returns the sorted names of the sandboxes that have a container or a volume.
func sandboxesOnEngine(t *testing.T, sup *harness.Supervisor) []string {
	filter, format := "label=bulkhead.namespace="+sup.Namespace, `{{.Label "bulkhead.sandbox"}}`
	names := strings.Fields(sup.Docker(t, "ps", "--all", "--filter", filter, "--format", format) + "\n" + sup.Docker(t, "volume", "ls", "--filter", filter, "--format", format))
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func TestPoolOutlivesCrashesAndLeaksNothing(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	sup.CLI(t, "pool", "create", "warm", "--size", "1", "--image", sup.Image(t, harness.Busybox), "--network", "none", "--label", "run=7", "--ttl", "1h", "--wait").OK(t)
	take := func(id string) proto.Sandbox {
		out := sup.CLI(t, "pool", "take", "warm", "--id", id, "--label", "episode="+id, "-o", "json")
		out.OK(t)
		return harness.JSON[proto.Sandbox](t, out)
	}

	crashed := sandboxesOnEngine(t, sup)[0]
	if out := sup.CLI(t, "exec", crashed, "--", "touch", "dirt"); out.Code == 0 || !strings.Contains(out.Stderr, "bulkhead pool take warm") {
		t.Errorf("a waiting member took a command: %s", out)
	}
	if got := sup.CLI(t, "rm", "--yes", "--label", "run=7", "-o", "json").OK(t) + sup.CLI(t, "ls", "--all", "--quiet").OK(t); got != "[]\n" {
		t.Errorf("a waiting member was found: %s", got)
	}
	sup.Docker(t, "kill", sup.Sandbox(t, crashed).Container(t))
	first := take("one")
	if first.Name == crashed {
		t.Error("a member that had crashed was given out")
	}
	sup.Sandbox(t, first.Name).Sh(t, "echo mine > marker")

	sup.Kill()
	sup.Start(t)
	second := take("two")
	if retried := take("one"); retried.ID != first.ID || second.ID == first.ID {
		t.Errorf("the takes got %s and %s, and a retry of the first %s", first.Name, second.Name, retried.Name)
	}

	anydriver.AwaitFull(t, sup, "warm")
	sup.CLI(t, "replay", first.Name, "--into", "again").OK(t)
	sup.CLI(t, "rm", "--yes", "again").OK(t)
	// The member that crashed, the one that waits and the replay all have the label.
	report := harness.JSON[proto.Report](t, sup.CLI(t, "report", "--label", "run=7", "-o", "json"))
	if rows := report.Sandboxes; len(rows) != 2 || rows[0].Fault != proto.FaultNone || rows[1].Fault != proto.FaultNone {
		t.Errorf("the report has %+v", rows)
	}
	sup.Kill()
	harness.Check(t, os.RemoveAll(sup.StateDir))
	sup.Start(t)
	taken := slices.Sorted(slices.Values([]string{first.Name, second.Name}))
	harness.Eventually(t, "only the taken sandboxes", func() error {
		if left := sandboxesOnEngine(t, sup); !slices.Equal(left, taken) {
			return fmt.Errorf("the engine has %v, want %v", left, taken)
		}
		return nil
	})
	adopted := sup.Sandbox(t, first.Name)
	if status := adopted.Info(t); status.Spec.Labels["episode"] != "one" || status.ExpiresAt.IsZero() || adopted.Sh(t, "cat marker") != "mine\n" {
		t.Errorf("it was adopted as %+v", status)
	}
	sup.CLI(t, "rm", "--yes", "--label", "run=7").OK(t)
	if left := sandboxesOnEngine(t, sup); len(left) > 0 {
		t.Errorf("the engine still has %v", left)
	}
}

func TestPoolOfASnapshotWithNetworkRules(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "mirrored\n") }))
	defer mirror.Close()
	source := sup.Create(t, harness.Busybox, proto.Spec{})
	source.Sh(t, "echo prepared > state")
	sup.CLI(t, "snapshot", "create", source.Name(), "prepared").OK(t)
	sup.CLI(t, "pool", "create", "warm", "--size", "1", "--from", "prepared", "--allow", "mirror.test:80="+mirror.Listener.Addr().String(), "--wait").OK(t)

	name := strings.TrimSpace(sup.CLI(t, "pool", "take", "warm", "--quiet").OK(t))
	if got := sup.Sandbox(t, name).Sh(t, "cat state; wget -qO- http://mirror.test/"); got != "prepared\nmirrored\n" {
		t.Errorf("got %q", got)
	}
	sup.CLI(t, "pool", "rm", "warm").OK(t)
	if left := sandboxesOnEngine(t, sup); !slices.Equal(left, []string{source.Name(), name}) {
		t.Errorf("the engine has %v", left)
	}
}

func TestPoolSaysWhyItCannotFill(t *testing.T) {
	t.Parallel()
	sup, name := harness.Shared(t), harness.Name("pool")
	for want, flags := range map[string][]string{
		"--size is missing":    {"--image", "absent"},
		"a pool of 0":          {"--image", "absent", "--size", "0"},
		"cannot limit memory":  {"--image", "absent", "--size", "1", "--memory", "5"},
		"cannot find a snapsh": {"--from", "absent", "--size", "1"},
	} {
		if out := sup.CLI(t, append([]string{"pool", "create", name}, flags...)...); out.Code == 0 || !strings.Contains(out.Stderr, want) {
			t.Errorf("want %q: %s", want, out)
		}
	}
	create := []string{"pool", "create", name, "--size", "1", "--image", "absent", "--pull", "never", "--network", "none", "--wait"}
	for _, want := range []string{"cannot find the image absent", "a pool has that name"} {
		if out := sup.CLI(t, create...); out.Code != 1 || !strings.Contains(out.Stderr, want) {
			t.Errorf("want %q: %s", want, out)
		}
	}
	if got := sup.CLI(t, "pool", "ls").OK(t); !strings.Contains(got, "cannot find the image absent") || !strings.Contains(got, "next try in") {
		t.Errorf("got %s", got)
	}
	if out := sup.CLI(t, "pool", "take", name); out.Code != 1 || !strings.Contains(out.Stderr, "cannot find the image absent") {
		t.Error(out)
	}
	sup.CLI(t, "pool", "rm", name).OK(t)
}
