package bench

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
)

var python = flag.String("python", "python3", "a Python that has httpx")

func benchPython(b *testing.B) {
	const sandboxes = 500
	sup, project := harness.StartSupervisor(b, harness.Options{}), filepath.Join(harness.Rig().Root, "proto", "python")
	cmd := exec.CommandContext(b.Context(), *python, filepath.Join(project, "tools", "benchmark.py"),
		strings.TrimPrefix(sup.Address, "unix://"), sup.Image(b, harness.Busybox), strconv.Itoa(sandboxes))
	cmd.Env = rig.Env("PYTHONPATH=" + filepath.Join(project, "src"))
	output := harness.Run(b, cmd)
	output.OK(b)
	t := harness.JSON[struct{ Sync, BareSync, Async, BareAsync, Crowd time.Duration }](b, output)

	overhead := func(client string, got, bare time.Duration) {
		row("Python `"+client+"`: exec `/bin/true`, p50, against bare httpx", human.Measured(got), human.Measured(bare),
			fmt.Sprintf("%+.2f ms", (got-bare).Seconds()*1000), "at most +1 ms", got-bare <= time.Millisecond)
	}
	overhead("Client", t.Sync, t.BareSync)
	overhead("AsyncClient", t.Async, t.BareAsync)
	row(fmt.Sprintf("Python: one `AsyncClient` creates, uses and removes %d sandboxes at once", sandboxes), human.Measured(t.Crowd), "", "", "", true)
}
