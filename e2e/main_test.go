// Package e2e holds Bulkhead's scenarios, which run on real containers. Start at package harness.
package e2e

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
)

func TestMain(m *testing.M) {
	harness.Main(m, harness.Busybox, harness.Debian, harness.SWEBench, harness.TerminalBench)
}
