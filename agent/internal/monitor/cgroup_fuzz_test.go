package monitor

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
)

// A counter is found whatever other lines a kernel adds, and no membership leads out of the mount.
func FuzzCgroupText(f *testing.F) {
	f.Add("oom_kill_disable 1\nunder_oom 0", "oom_kill 9", int64(4), "5:memory:/../..")
	f.Add("", "\xff", int64(1<<62), "0::/\n3:cpu,memory:.")
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, before, after string, count int64, membership string) {
		text := fmt.Appendf(nil, "%s\noom_kill %d\n%s", before, count, after)
		if got := threads.Field(text, "oom_kill"); got != count && !strings.Contains("\n"+before, "\noom_kill ") {
			t.Errorf("got %d from %q", got, text)
		}
		if dir, err := filepath.Rel(root, controllerDir(root, membership, "")); err != nil || !filepath.IsLocal(dir) {
			t.Errorf("%q leads to %s, %v", membership, dir, err)
		}
	})
}
