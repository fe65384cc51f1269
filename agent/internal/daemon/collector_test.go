package daemon

import (
	"runtime/debug"
	"runtime/metrics"
	"testing"
)

var garbage []byte

type gcState struct{ percent, limit, allocated int64 }

func readGC() gcState {
	samples := []metrics.Sample{{Name: "/gc/gogc:percent"}, {Name: "/gc/gomemlimit:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	return gcState{int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64()), int64(samples[2].Value.Uint64())}
}

func newCollector(t *testing.T, budget int64) *collector {
	before, c := readGC(), new(collector)
	t.Cleanup(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.pauses++
		debug.SetGCPercent(int(before.percent))
		debug.SetMemoryLimit(before.limit)
	})
	c.setBudget(budget)
	return c
}

func TestAPausedCollectorResumesWhenThereIsGarbage(t *testing.T) {
	c := newCollector(t, 1<<30)
	usual := readGC()
	for range 3 {
		c.pause()
		if paused := readGC(); paused.percent != -1 || paused.limit >= usual.limit {
			t.Fatalf("the paused collector has %+v", paused)
		}
		for began := readGC(); readGC().limit != usual.limit; garbage = make([]byte, 1024) {
			if readGC().allocated-began.allocated > usual.limit/2 {
				t.Fatal("the collector never resumed")
			}
		}
		if resumed := readGC(); resumed.percent != gcPercent {
			t.Fatalf("the resumed collector has %+v", resumed)
		}
	}
}

func TestAPauseNeverRaisesTheLimit(t *testing.T) {
	c := newCollector(t, 1<<20)
	usual := readGC()
	if c.pause(); readGC().limit != usual.limit {
		t.Errorf("the limit went from %d to %d", usual.limit, readGC().limit)
	}
}

func TestOnlyTheLatestPauseIsEnded(t *testing.T) {
	c := newCollector(t, 1<<30)
	c.pause()
	c.pause()
	if c.resume(1); readGC().percent != -1 {
		t.Error("a collection from before the pause ended it")
	}
}
