package monitor

import (
	"encoding/json"
	"fmt"
	"os"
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

// Whatever its files come to hold, a cgroup's figures stay sane.
func FuzzCgroupFiles(f *testing.F) {
	f.Add("max 100000\nsome avg10=1.0 x\noom_kill 3")
	f.Add("-5 0\nactive_file 9223372036854775807")
	files := map[string]string{"memory.current": "", "memory.stat": "", "cpu.stat": "", "cpu.max": "", "cpu.pressure": "", "memory.pressure": "", "io.pressure": ""}
	root := writeTree(f, files)
	group := openCgroup(root, "", true) // once, since its files stay open
	f.Fuzz(func(t *testing.T, content string) {
		for name := range files {
			if err := os.WriteFile(filepath.Join(root, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		r := figuresOf(group)
		if _, err := json.Marshal(r); err != nil || r.Memory.Used < 0 || r.CPU.Limit < 0 {
			t.Errorf("got %+v and %+v, %v", r.Memory, r.CPU, err)
		}
	})
}
