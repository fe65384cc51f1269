package k8s

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// networkRules runs on a cluster whose network plugin enforces no policy.
func (s scene) networkRules(t *testing.T) {
	small := proto.Limits{CPUs: 0.25}
	server := s.create(t, proto.Spec{Limits: small, Command: []string{"sh", "-c", "echo hello > /tmp/hello; exec httpd -f -p 127.0.0.1:8000 -h /tmp"}})
	address := harness.PublicAddress.String()
	allow := []string{"site:80=sandbox/" + server.Name() + ":8000", address + ":80=sandbox/" + server.Name() + ":8000"}
	defer s.enforce(t, "baseline")
	for _, c := range []struct {
		level    string
		mode     proto.NetworkMode
		fetch    string
		warnings []string
	}{
		{"baseline", proto.NetworkProxy, "wget -qO- http://site/hello", []string{"HTTP_PROXY", "NET_ADMIN", "can be bypassed"}},
		{"privileged", proto.NetworkTransparent, "nslookup -type=a site. > /dev/null && env -i /bin/wget -qO- http://" + address + "/hello", []string{"can be bypassed"}},
	} {
		s.enforce(t, c.level)
		box := s.create(t, proto.Spec{Limits: small, Allow: allow})
		status := box.Info(t)
		if n := status.Network; n == nil || n.Mode != c.mode || n.Isolation != proto.IsolationNone {
			t.Fatalf("under %s, the status has %+v and the warnings %q", c.level, n, status.Warnings)
		}
		for _, part := range c.warnings {
			if !strings.Contains(strings.Join(status.Warnings, "\n"), part) {
				t.Errorf("under %s, the warnings %q lack %q", c.level, status.Warnings, part)
			}
		}
		if policies := s.kubectl(t, "get", "networkpolicies", "--selector", "bulkhead.sandbox="+box.Name(), "--output", "name"); policies == "" {
			t.Error("it has no NetworkPolicy")
		}
		harness.Eventually(t, "the other sandbox's page", func() error {
			if result := box.Run(t, "sh", "-c", c.fetch); result.Stdout != "hello\n" {
				return fmt.Errorf("got %+v", result)
			}
			return nil
		})
		harness.Must(box.SetNetwork(harness.Context(t), proto.NetworkRequest{}))(t)
		if result := box.Run(t, "sh", "-c", c.fetch); result.ExitStatus() == 0 || !strings.Contains(result.Message, "the network rules refused site") {
			t.Errorf("under %s and with no rules, got %+v", c.level, result)
		}
		harness.Must(box.Delete(harness.Context(t)))(t)
	}
}
