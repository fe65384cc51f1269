package store

import (
	"slices"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestAVerdictIsCurrentUntilSomethingHappens(t *testing.T) {
	ctx := t.Context()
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
	addEvent := func() { must(db.AddEvent(ctx, &proto.Event{SandboxID: "a", Time: time.Now()}, "")) }
	addCall := func(result proto.Result) {
		call := proto.Call{Kind: proto.CallExec}
		must(writer.Add(ctx, "a", &call, 0))
		call.State, call.Result = proto.CallAnswered, &result
		must(writer.Update(ctx, []SandboxCall{{SandboxID: "a", Call: call}}))
	}
	read := func() Verdict {
		verdicts, err := db.Verdicts(ctx, []string{"a"})
		must(err)
		return verdicts["a"]
	}

	addEvent()
	must(db.SaveVerdict(ctx, read()))
	addCall(proto.Result{Outcome: proto.OutcomeExited, ExitCode: new(1), LimitsHit: []proto.Limit{}})
	if !read().Current {
		t.Error("a command that only exited outdated the verdict")
	}
	addCall(proto.Result{Outcome: proto.OutcomeTimedOut})
	overtaken := read()
	addEvent()
	must(db.SaveVerdict(ctx, overtaken))
	if ids, err := db.OutdatedVerdicts(ctx); overtaken.Current || read().Current || !slices.Equal(ids, []string{"a"}) {
		t.Errorf("a verdict that missed a timeout or an event counts as current: %+v, %v, %v", read(), ids, err)
	}

	for range 5 {
		addCall(proto.Result{Outcome: proto.OutcomeExited, ExitCode: new(127)})
	}
	calls, err := db.FailedCalls(ctx, "a", 2)
	if err != nil || len(calls) != 3 || calls[0].Result.Outcome != proto.OutcomeTimedOut || calls[2].Seq != 7 {
		t.Errorf("want the timeout and the last two others, got %+v, %v", calls, err)
	}

	must(db.ForgetTimeline(ctx, "a"))
	must(db.SaveVerdict(ctx, overtaken))
	if v := read(); v != (Verdict{}) {
		t.Errorf("a forgotten sandbox has the verdict %+v", v)
	}
}
