package k8s

import (
	"fmt"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

const (
	idleSandboxes = 40
	idleWindow    = 30 * time.Second
)

// BenchmarkIdleSandbox measures what each idle sandbox costs its supervisor, against the
// same supervisor with none. Run it once: -run '^$' -bench . -benchtime 1x.
func BenchmarkIdleSandbox(b *testing.B) {
	c := startCluster(b)
	c.kubectl(b, "apply", "-f", manifest("outside.yaml"))
	b.Run("inside", func(b *testing.B) { c.measureIdle(b, c.deploySupervisor(b)) })
	b.Run("outside", func(b *testing.B) { c.measureIdle(b, c.runSupervisor(b)) })
}

func (c *cluster) measureIdle(b *testing.B, sup *harness.Supervisor) {
	empty := c.idleCost(b)
	var boxes []*harness.Sandbox
	for i := range idleSandboxes {
		spec := proto.Spec{Name: fmt.Sprint("idle-", i), Image: c.busybox, Limits: proto.Limits{Memory: 64 << 20, CPUs: 0.04}}
		harness.Must(sup.Client.Create(harness.Context(b), spec, client.NoWait()))(b)
		boxes = append(boxes, sup.Sandbox(b, spec.Name))
	}
	for _, box := range boxes {
		box.AwaitState(b, proto.StateRunning)
		box.Sh(b, "true")
	}
	full := c.idleCost(b)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(empty.kib/1024, "base-MiB")
	b.ReportMetric(empty.millicores, "base-millicores")
	b.ReportMetric((full.kib-empty.kib)/idleSandboxes, "KiB/sandbox")
	b.ReportMetric((full.millicores-empty.millicores)/idleSandboxes, "millicores/sandbox")
	b.ReportMetric((full.descriptors-empty.descriptors)/idleSandboxes, "descriptors/sandbox")

	for _, box := range boxes {
		harness.Must(box.Delete(harness.Context(b), client.NoWait()))(b)
	}
	for _, box := range boxes {
		box.AwaitState(b, proto.StateDeleted)
	}
}

type cost struct{ kib, millicores, descriptors float64 }

// idleCost watches the one supervisor on the node for a while.
func (c *cluster) idleCost(b *testing.B) (cost cost) {
	const ticksPerSecond = 100
	var ticks float64
	out := c.Sh(b, fmt.Sprintf(`
		cd "$(dirname "$(grep -l '^bulkhead-superv' /proc/[0-9]*/comm)")"
		ticks() { awk '{ print $14 + $15 }' stat; }
		before=$(ticks); sleep %v
		echo $(($(ticks) - before)) $(awk '/VmRSS/ { print $2 }' status) $(ls fd | wc -l)`, idleWindow.Seconds()))
	harness.Must(fmt.Sscan(out, &ticks, &cost.kib, &cost.descriptors))(b)
	cost.millicores = 1000 * ticks / ticksPerSecond / idleWindow.Seconds()
	return cost
}
