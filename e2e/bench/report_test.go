package bench

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/bulkhead-sandbox/bulkhead/e2e/clone"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var reportHistory = flag.Int("report-history", 100, "calls and samples of each sandbox in the report's long history")

func benchReport(b *testing.B) {
	const sandboxes, target = 10_000, 2 * time.Second
	short, long := storeOfCopies(b, sandboxes, 1), storeOfCopies(b, sandboxes, *reportHistory)
	for _, format := range []string{"-o json", "--csv", "--html -"} {
		at := func(sup *harness.Supervisor) trial {
			return p50(1, func() {
				if out := sup.CLI(b, strings.Fields("report "+format)...).OK(b); strings.Count(out, "rollout-") < sandboxes {
					b.Fatalf("the report lacks sandboxes: %.500s", out)
				}
			})
		}
		t := race(5, at(long), at(short))
		measure := fmt.Sprintf("`report %s`, 10,000 sandboxes with %d calls and samples each against 1", format, *reportHistory)
		row(measure, human.Measured(t[0]), human.Measured(t[1]), fmt.Sprintf("%.2f x", t[0].Seconds()/t[1].Seconds()), "under "+human.Measured(target), t[0] < target)
	}
	peak := func(sup *harness.Supervisor) int64 {
		return int64(harness.Must(harness.Must(procfs.NewProc(sup.Process.PID()))(b).NewStatus())(b).VmHWM)
	}
	grown := float64(peak(long)) / float64(peak(short))
	row("the supervisor's peak memory for those", human.Size(peak(long)), human.Size(peak(short)), fmt.Sprintf("%.2f x", grown), fmt.Sprintf("at most %g x", flat), grown <= flat)
}

// storeOfCopies returns a supervisor with n copies of real episodes, of which one in five has a fault.
func storeOfCopies(b *testing.B, n, history int) *harness.Supervisor {
	sup := harness.StartSupervisor(b, harness.Options{Config: roomyHistory})
	var originals []string
	for _, script := range []string{"true", "tail /dev/zero"} {
		box := sup.Create(b, harness.Busybox, proto.Spec{Limits: proto.Limits{Memory: 64 << 20}, Labels: map[string]string{"run": "42"}})
		originals = append(originals, box.Info(b).ID)
		box.Run(b, "sh", "-c", script)
		harness.Must(box.Delete(harness.Context(b)))(b)
	}
	harness.Must(sup.Client.Report(harness.Context(b), proto.ReportQuery{}))(b)
	sup.Stop(b)
	copies := make([]clone.Copy, n)
	for i := range copies {
		copies[i] = clone.Copy{Of: originals[i%5/4], Earlier: time.Duration(i+1) * 3 * time.Second}
	}
	clone.Sandboxes(b, sup, copies, history)
	sup.Start(b)
	return sup
}
