package e2e

import (
	"errors"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func TestCreateIsRetriedByItsRequestID(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	spec := proto.Spec{Name: "once", Image: sup.Image(t, harness.Busybox), Network: proto.NetworkNone}
	ctx := client.WithRequestID(harness.Context(t), "req-first")

	first := harness.Must(sup.Client.Create(ctx, spec, client.NoWait()))(t)
	sup.Kill()
	sup.Start(t)
	again := harness.Must(sup.Client.Create(ctx, spec))(t)
	if again.ID != first.ID || again.SandboxID != first.SandboxID || again.State != proto.OpSucceeded {
		t.Errorf("the retry got %+v, want the end of %+v", again, first)
	}
	if _, err := sup.Client.Create(client.WithRequestID(ctx, "req-other"), spec); !errors.Is(err, proto.CodeSandboxExists) {
		t.Errorf("another request for the name got %v, want sandbox_exists", err)
	}
}
