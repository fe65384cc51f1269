package k8s

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/drivertest"
)

// contract runs the drivers' contract suite in this process, with the shipped service account's rights.
func (c *cluster) contract(t *testing.T) {
	token := c.kubectl(t, "create", "token", "bulkhead-supervisor", "--duration=2h")
	relayed := fmt.Sprintf(`%s", tls-server-name: "%s`, c.relayAPIServer(t), nodeAddress)
	kubeconfig := c.write(t, "contract.kubeconfig", strings.Replace(c.fill(t, "kubeconfig.yaml", "$TOKEN", token), nodeAddress, relayed, 1))
	drivertest.Kubernetes(t, drivertest.Setup{
		Namespace: harness.Name("contract"), Image: c.busybox,
		Kill: func(t *testing.T, _, pod string) { c.kubectl(t, "delete", "pod", pod) },
	}, kubeconfig, c.agentImage)
}

// relayAPIServer returns a loopback address that leads to the API server, which is in the node's own network.
func (c *cluster) relayAPIServer(t *testing.T) string {
	listener := harness.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := c.dialer(net.JoinHostPort(nodeAddress, "443"))(t.Context())
			if err != nil {
				_ = near.Close()
				continue
			}
			go relay(near, far)
			go relay(far, near)
		}
	}()
	return listener.Addr().String()
}
