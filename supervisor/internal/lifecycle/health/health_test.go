package health

import (
	"encoding/json"
	"slices"
	"strings"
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
		if got := Degraded(&proto.AgentHealth{}, &check, &Disk{}, &CPU{}); (got != nil) != run.degraded {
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

func TestADiskIsWatchedMoreCloselyTheLessRoomItHas(t *testing.T) {
	disk, now := Disk{Limit: 50 << 30}, time.Now()
	disk.Note(mib, 0, now, now)
	if disk.Due(1<<30, true, now.Add(5*time.Second)) || !disk.Due(1<<30, true, now.Add(maxAge)) {
		t.Error("with plenty of room, it is measured too often or never")
	}
	disk.Note(disk.Limit-10*mib, 0, now, now)
	if soon := now.Add(minAge / 5); disk.Due(mib, true, soon) || !disk.Due(11*mib, true, soon) {
		t.Error("it is not measured just when enough was written to fill it")
	}
}

func TestASlowWriterIsACulpritToo(t *testing.T) {
	disk := Disk{Limit: mib}
	var blamed []proto.Holder
	for written := int64(0); written <= noise && blamed == nil; written += 4096 {
		disk.Note(2*mib+written, 0, time.Time{}, time.Time{})
		blamed = disk.Writers([]proto.Process{{CommandID: "slow", Written: written}})
	}
	if len(blamed) != 1 {
		t.Errorf("it blames %v", blamed)
	}
}

func TestGrowthPastTheLimitIsBounded(t *testing.T) {
	// Each measure is in MiB. A minus marks one at which commands were cancelled.
	for name, c := range map[string]struct {
		measures []int64
		overruns bool
	}{
		"short commands":              {[]int64{200, 600, 1000, 1400}, true},
		"one cancel after another":    {[]int64{200, -600, 700, -1300, -1900}, true},
		"growth after cleaning up":    {[]int64{5000, 200, 1300}, true},
		"one very fast writer":        {[]int64{2000, -4000, 5000, 5001}, false},
		"one large file":              {[]int64{50_000, 50_000, 50_100}, false},
		"back under the limit, twice": {[]int64{200, -300, 1000, 50, 2000, -4000, 5000}, false},
	} {
		disk := Disk{Limit: 100 * mib}
		for i, used := range c.measures {
			disk.Note(max(used, -used)*mib, 0, time.Time{}, time.Time{})
			if got := disk.Over() && disk.Overrun(used < 0) != nil; got != (c.overruns && i == len(c.measures)-1) {
				t.Errorf("%s: overrun = %v at measure %d", name, got, i)
			}
		}
	}
}

func TestAnAnswerIsCutToSize(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	pressure := proto.Pressure{Message: long, Top: make([]proto.Process, 1000), Holders: slices.Repeat([]proto.Holder{{Command: long}}, 100)}
	answer := proto.AgentHealth{
		Version: long, Pressure: slices.Repeat([]proto.Pressure{pressure}, 100),
		Main:      &proto.Command{Text: long, Result: &proto.Result{Stdout: long, Message: long}},
		Resources: proto.Resources{Disks: make([]proto.DiskUse, 10_000), Unavailable: slices.Repeat([]string{long}, 100)},
	}
	Trim(&answer)
	if text, err := json.Marshal(answer); err != nil || len(text) > 100_000 {
		t.Errorf("it takes %d bytes: %v", len(text), err)
	}
}

func TestOnlyCommandsThatStillAddAreCulprits(t *testing.T) {
	disk := Disk{Limit: 100 * mib}
	look := func(used, writer, cleaner int64) []proto.Holder {
		disk.Note(used*mib, 0, time.Time{}, time.Time{})
		return disk.Writers([]proto.Process{
			{CommandID: "done", Written: 90 * mib}, {CommandID: "writer", Written: writer * mib}, {CommandID: "cleaner", Written: cleaner},
		})
	}
	if got := look(110, 20, 0); got != nil {
		t.Errorf("the first look blames %v", got)
	}
	if got := look(120, 30, 4096); len(got) != 1 || got[0].CommandID != "writer" {
		t.Errorf("the second look blames %v", got)
	}
	if got := look(105, 30, mib); got != nil {
		t.Errorf("cleaning up is blamed on %v", got)
	}
	for used, near := range []bool{true, true, false, false} {
		if look([]int64{95, 87, 80, 87}[used], 30, 0); disk.Near() != near {
			t.Errorf("near = %v at %d bytes", disk.Near(), disk.Used)
		}
	}
}
