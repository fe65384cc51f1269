package promise

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

// Metrics is Keep for the names, types and labels of Bulkhead's own series.
func Metrics(t testing.TB, name string, metrics prometheus.Gatherer) {
	t.Helper()
	families, err := metrics.Gather()
	if err != nil {
		t.Fatal(err)
	}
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
	Keep(t, name, lines)
}
