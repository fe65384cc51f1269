package health

import (
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const mib = 1 << 20

func TestACheckCountsOnlyAtItsThreshold(t *testing.T) {
	check := Check{Threshold: 2}
	for i, run := range []struct {
		status   int
		degraded bool
	}{{1, false}, {0, false}, {1, false}, {1, true}, {0, false}} {
		check.Note(&proto.Result{Outcome: proto.OutcomeExited, ExitCode: &run.status}, nil)
		if got := Trouble(&proto.AgentHealth{}, &check, &Disk{}); (got != nil) != run.degraded {
			t.Errorf("after run %d, the trouble is %v", i, got)
		}
	}
}

func TestADiskIsMeasuredOnlyWhenItMayHaveChanged(t *testing.T) {
	disk, now := Disk{Limit: 100 * mib}, time.Now()
	if !disk.Due(0, false, now) {
		t.Error("it is never measured")
	}
	disk.Note(mib, 0, now, now.Add(time.Second))
	if disk.Due(100, false, now.Add(time.Hour)) {
		t.Error("an idle sandbox is measured")
	}
	if !disk.Due(mib, false, now.Add(time.Hour)) {
		t.Error("a sandbox that writes is not measured")
	}
	if disk.Due(0, true, now.Add(2*time.Second)) || !disk.Due(0, false, now.Add(time.Minute)) {
		t.Error("work during the rest after a measure is not made up for after it")
	}
}

func TestOnlyCommandsThatStillAddAreCulprits(t *testing.T) {
	disk := Disk{Limit: 100 * mib}
	look := func(used, writer, cleaner int64) []proto.Holder {
		disk.Note(used*mib, 0, time.Time{}, time.Time{})
		return disk.Culprits([]proto.Process{
			{CommandID: "done", Written: 90 * mib}, {CommandID: "writer", Written: writer * mib}, {CommandID: "cleaner", Written: cleaner},
		})
	}
	if got := look(110, 20, 0); got != nil {
		t.Errorf("the first look blames %v", got)
	}
	if got := look(120, 30, 0); len(got) != 1 || got[0].CommandID != "writer" {
		t.Errorf("the second look blames %v", got)
	}
	if got := look(105, 30, 4096); got != nil {
		t.Errorf("cleaning up is blamed on %v", got)
	}
	for used, near := range []bool{true, true, false, false} {
		if look([]int64{95, 87, 80, 87}[used], 30, 0); disk.Near() != near {
			t.Errorf("near = %v at %d bytes", disk.Near(), disk.Used)
		}
	}
}
