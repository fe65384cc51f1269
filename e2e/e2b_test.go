package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/e2bsdk"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// The scripts in e2bsdk check what an E2B program sees. This checks what the supervisor's own user sees meanwhile.
func TestE2BProgramsRunUnchanged(t *testing.T) {
	t.Parallel()
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "served") }))
	defer service.Close()
	sdk := e2bsdk.Start(t, harness.TerminalBench, fmt.Sprintf("[defaults]\nallow = [\"service:80=%s\"]\n", service.Listener.Addr()))
	run := func(script string, args ...string) harness.Output {
		output := harness.Run(t, sdk.Script(t, script, args...))
		output.OK(t)
		t.Log(output.Stderr)
		return output
	}

	mounting := sdk.Create(t, harness.Busybox, proto.Spec{Storage: proto.StorageEphemeral, Mounts: []proto.Mount{{Source: harness.Dir(t), Target: "/data", ReadOnly: true}}})
	sdk.CLI(t, "snapshot", "create", mounting.Name(), "mounting").OK(t)
	first := run("sandbox.mjs", "mounting")
	made := harness.JSON[struct{ ID, Token string }](t, first)
	box := sdk.Client.Sandbox(made.ID)
	status := harness.Must(box.Status(harness.Context(t)))(t)
	if labels := status.Spec.Labels; labels["task"] != "a b&c=d%" || labels["e2b.template"] != "base" || status.Fault == proto.FaultInfrastructure {
		t.Errorf("after a pause at its timeout, the sandbox has the labels %v and the fault %s", labels, status.Fault)
	}
	if taken := harness.Must(box.Snapshot(harness.Context(t), "timed"))(t); status.Spec.TTL == 0 || taken.Spec.TTL != 0 {
		t.Errorf("the sandbox has a timeout of %v ms, of which its snapshot keeps %v", status.Spec.TTL, taken.Spec.TTL)
	}
	sdk.CLI(t, "snapshot", "rm", "timed").OK(t)
	history := sdk.CLI(t, "history", made.ID, "-o", "json").OK(t)
	if !strings.Contains(history, "sudo -n whoami") {
		t.Errorf("history lacks the SDK's commands: %.2000s", history)
	}
	kept := fmt.Sprint(sdk.Inspect(t, status.Container).Config.Labels, history, sdk.Log())
	for _, secret := range []string{"hunter2-value", made.Token, e2bsdk.Token} {
		if strings.Contains(kept, secret) {
			t.Errorf("%s is in a label, in history or in the supervisor's log", secret)
		}
	}

	second := run("template.mjs")
	sdk.Kill()
	sdk.Start(t)
	expired := strings.TrimSpace(run("restarted.mjs", first.Stdout, second.Stdout).Stdout)

	harness.Eventually(t, "the report to blame the timeout", func() error {
		status, err := sdk.Client.Sandbox(expired).Status(harness.Context(t))
		if err == nil && (status.State != proto.StateDeleted || status.Fault != proto.FaultInfrastructure || status.Cause != proto.CauseExpired) {
			err = fmt.Errorf("it is %s, with the fault %s and the cause %s", status.State, status.Fault, status.Cause)
		}
		return err
	})
	if left := harness.Must(sdk.Client.Sandboxes(harness.Context(t), proto.SandboxQuery{Labels: []string{"e2b.template"}}))(t); len(left) > 0 {
		t.Errorf("%s is left, and %d more", left[0].Name, len(left)-1)
	}
	var named []string
	for _, snapshot := range harness.Must(sdk.Client.Snapshots(harness.Context(t)))(t) {
		named = append(named, snapshot.Name)
	}
	if !slices.Equal(named, []string{"mounting", "task__0123"}) {
		t.Errorf("the snapshots are %q", named)
	}
}
