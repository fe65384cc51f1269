package recorder

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	box   = sandbox.Identity{Name: "box", ID: "sbx-1", RunID: "run-1"}
	epoch = time.Date(2026, 3, 1, 14, 0, 0, 0, time.UTC)
)

func testAgent() *agentconn.Agent { return &agentconn.Agent{Target: agentconn.Target{Identity: box}} }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB) *Recorder { return openWith(t, nil) }

func openWith(t testing.TB, sandboxes Sandboxes) *Recorder {
	t.Helper()
	db, err := store.Open(t.Context(), t.TempDir())
	must(t, err)
	archive, err := OpenLogs(DefaultConfig(), db)
	must(t, err)
	r := New(DefaultConfig(), db, archive, nil, sandboxes, nil, slog.New(slog.DiscardHandler))
	t.Cleanup(func() {
		r.Close()
		archive.Close()
		must(t, db.Close())
	})
	return r
}

func event(n int, kind proto.EventType) proto.Event {
	return proto.Event{SandboxID: box.ID, Time: epoch.Add(time.Duration(n) * time.Second), Type: kind, RequestID: fmt.Sprint("req", n), Message: fmt.Sprint(n)}
}

func numbers(events []proto.Event) (text string) {
	for _, event := range events {
		text += event.Message
	}
	return text
}

func TestEventsAreFiltered(t *testing.T) {
	r := open(t)
	for n, kind := range []proto.EventType{proto.EventOperationStarted, proto.EventStateChanged, proto.EventOperationFailed, proto.EventLimitHit} {
		r.Event(event(n+1, kind))
	}
	r.Event(proto.Event{SandboxID: "another", Time: epoch, Message: "9"})
	for want, q := range map[string]proto.TimelineQuery{
		"1234": {Until: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)},
		"13":   {Kinds: []string{"operation"}},
		"24":   {Kinds: []string{"limit.hit", "State_Changed"}},
		"23":   {Since: epoch.Add(2 * time.Second), Until: epoch.Add(3 * time.Second)},
		"2":    {RequestID: "req2"},
		"34":   {Last: 2},
		"4":    {After: 3},
	} {
		if got, err := r.Events(t.Context(), box.ID, q); numbers(got) != want || err != nil {
			t.Errorf("%+v: got %q, %v; want %q", q, numbers(got), err, want)
		}
	}
	if _, err := r.Events(t.Context(), box.ID, proto.TimelineQuery{Kinds: []string{"oper"}}); !errors.Is(err, proto.CodeInvalidRequest) {
		t.Errorf("a mistyped kind gives %v", err)
	}
	r.Forget(box)
	if got, err := r.Events(t.Context(), box.ID, proto.TimelineQuery{}); len(got) != 0 || err != nil {
		t.Errorf("once forgotten: %v, %v", got, err)
	}
}

func TestFollowedEventsComeOnceEach(t *testing.T) {
	r := open(t)
	r.Event(event(1, proto.EventLimitHit))
	r.Event(event(2, proto.EventLimitHit))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	got := ""
	err := r.FollowEvents(ctx, box.ID, proto.TimelineQuery{Last: 1, Kinds: []string{"limit"}}, func(events []proto.Event) error {
		if got += numbers(events); got != "2" {
			cancel()
			return nil
		}
		r.Event(event(3, proto.EventRecovered))
		r.Event(event(4, proto.EventLimitHit))
		r.Event(event(5, proto.EventLimitHit))
		return nil
	})
	if got != "245" || !errors.Is(err, context.Canceled) {
		t.Errorf("got %q, and then %v", got, err)
	}
}

func TestAnAgentsEventsAreCheckedAndCannotPushOutOthers(t *testing.T) {
	if forged, ok := eventOf(box, &proto.LogRecord{Event: proto.EventStateChanged, Pressure: &proto.Pressure{}}); ok {
		t.Errorf("an agent made %+v", forged)
	}
	huge := strings.Repeat("x", 1<<20)
	bounded, _ := eventOf(box, &proto.LogRecord{Event: proto.EventLimitHit, Pressure: &proto.Pressure{
		Message: huge, Top: append([]proto.Process{{Args: huge}}, make([]proto.Process, 999)...), Holders: []proto.Holder{{Command: huge}},
	}})
	if size := len(fmt.Sprint(*bounded.Pressure)); size > 4<<10 {
		t.Errorf("an agent made an event of %d bytes", size)
	}

	r := open(t)
	r.Event(event(1, proto.EventStateChanged))
	for _, n := range []int{2, 3, 4, 4, 5} {
		r.addEvent(event(n, proto.EventLimitHit), fmt.Sprint("boot/", n))
	}
	must(t, r.db.TrimEvents(t.Context(), box.ID, 3))
	if got, err := r.Events(t.Context(), box.ID, proto.TimelineQuery{}); numbers(got) != "1345" || err != nil {
		t.Errorf("got %q, %v", numbers(got), err)
	}
}

func TestSamplesStayBoundedAndCoverTheWholeLife(t *testing.T) {
	const taken = 8 * unthinnedSamples
	r, live := open(t), &tracked{agent: testAgent()}
	for n := range taken {
		r.queueSamples(live, []proto.Sample{{Time: epoch.Add(time.Duration(n) * time.Second), PIDs: int64(n)}})
		if n%100 == 0 {
			r.FlushSamples()
		}
	}
	got, err := r.Samples(t.Context(), box.ID, proto.TimelineQuery{})
	must(t, err)
	if len(got) > 3*unthinnedSamples || got[0].PIDs != 0 || got[len(got)-unthinnedSamples].PIDs != taken-unthinnedSamples {
		t.Errorf("%d samples are kept, from %d; the whole ones start at %d", len(got), got[0].PIDs, got[len(got)-unthinnedSamples].PIDs)
	}
}
