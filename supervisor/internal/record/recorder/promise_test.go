package recorder

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bulkhead-sandbox/bulkhead/internal/promise"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

type oneSandbox struct{ Sandboxes }

func (oneSandbox) List(proto.SandboxQuery) []proto.Sandbox { return []proto.Sandbox{{Name: "box"}} }

func TestPromisedMetrics(t *testing.T) {
	r := openWith(t, oneSandbox{})
	// These series exist only once there is something to show.
	r.metrics.countEvent(&proto.Event{Type: proto.EventRecovered})
	r.metrics.countEvent(&proto.Event{Type: proto.EventOperationSucceeded, Operation: &proto.Operation{}})
	r.metrics.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { collectSample(out, &proto.Sample{Sandbox: "box"}) }))

	families, err := r.metrics.registry.Gather()
	must(t, err)
	var lines []string
	for _, family := range families {
		if !strings.HasPrefix(family.GetName(), "bulkhead_") {
			continue
		}
		lines = append(lines, fmt.Sprint(family.GetName(), " ", family.GetType()))
		for _, label := range family.GetMetric()[0].GetLabel() {
			lines = append(lines, family.GetName()+" label "+label.GetName())
		}
	}
	promise.Keep(t, "metrics.txt", lines)
}
