package recorder

import (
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

	promise.Metrics(t, "metrics.txt", r.metrics.registry)
}
