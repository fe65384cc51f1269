// Package hosts runs scenarios on the engines that people have besides rootful Docker with its defaults.
// Each comes from Debian's packages, and runs in a throwaway host. See make e2e-hosts.
package hosts

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
