package store

import (
	"reflect"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestPeaksFollowSamplesResultsAndLimits(t *testing.T) {
	ctx, now := t.Context(), time.Now()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	db, err := Open(ctx, t.TempDir())
	must(err)
	defer db.Close()
	writer, err := db.CallWriter(ctx)
	must(err)

	must(db.AddSamples(ctx, map[string][]proto.Sample{"a": {
		{Time: now, Memory: 10, PIDs: 2, Disk: 5, DiskLimit: 100},
		{Time: now.Add(time.Second), Memory: 30, PIDs: 9, CPUPercent: 150},
		{Time: now.Add(2 * time.Second), Memory: 20, PIDs: 1},
	}}))
	must(db.ThinSamples(ctx, "a", 1))
	for _, result := range []*proto.Result{{Usage: proto.Usage{PeakMemory: 70, PeakProcesses: 3}}, {Usage: proto.Usage{PeakMemory: 1}}, nil} {
		call := proto.Call{Kind: proto.CallExec}
		must(writer.Add(ctx, "a", &call, 0))
		call.State, call.Result = proto.CallAnswered, result
		must(writer.Update(ctx, []SandboxCall{{SandboxID: "a", Call: call}}))
	}
	for _, hit := range []proto.Pressure{{Resource: proto.LimitPIDs}, {Resource: proto.LimitMemory, Host: true}, {Resource: proto.LimitDisk, Path: "/dev/shm"}} {
		must(db.AddEvent(ctx, &proto.Event{SandboxID: "a", Time: now, Type: proto.EventLimitHit, Pressure: &hit}, ""))
	}

	peaks, err := db.Peaks(ctx, []string{"a", "b"})
	want := Peaks{SandboxID: "a", PeakUse: proto.PeakUse{Memory: 70, PIDs: 9, Disk: 5, CPUPercent: 150}, DiskSize: 100, RanOut: []proto.Limit{proto.LimitPIDs}}
	if err != nil || !reflect.DeepEqual(peaks, map[string]Peaks{"a": want}) {
		t.Errorf("got %+v, %v, want %+v", peaks, err, want)
	}
	must(db.ForgetTimeline(ctx, "a"))
	if peaks, err := db.Peaks(ctx, []string{"a"}); err != nil || len(peaks) > 0 {
		t.Errorf("a forgotten sandbox has %+v, %v", peaks, err)
	}
}
