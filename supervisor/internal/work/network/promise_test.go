package network

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/internal/promise"
)

func TestPromisedMetrics(t *testing.T) {
	promise.Metrics(t, "network-metrics.txt", New(Options{}).Metrics())
}
