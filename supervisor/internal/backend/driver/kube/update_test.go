package kube

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Before Kubernetes 1.33 a pod has no resize subresource.
func TestAnOlderClusterRefusesAResizeWithARebuild(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Sprintf("current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: %q}}]", server.URL)
	if err := os.WriteFile(kubeconfig, []byte("kind: Config\napiVersion: v1\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	d := &Driver{options: Options{Kubeconfig: kubeconfig}}
	if err := d.connect(); err != nil {
		t.Fatal(err)
	}
	wanted := proto.Limits{Memory: 2 << 30}
	err := d.resize(t.Context(), driver.Ref{Sandbox: "box", ID: "pod"}, proto.Limits{Memory: 1 << 30}, wanted)
	if !errors.Is(err, proto.CodeUnsupported) {
		t.Fatalf("got %v", err)
	}
	if step := proto.ErrorOf(err).Step; step.Action != proto.ActionRebuild || step.Limits != wanted {
		t.Errorf("the hint is %+v", step)
	}
}
