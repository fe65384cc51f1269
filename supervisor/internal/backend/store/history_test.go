package store

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Pass -rapid.seed=0 for fresh cases.
func init() { _ = flag.Set("rapid.seed", "1") }

var historyEpoch = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func openHistory(t testing.TB) (*Store, *CallWriter) {
	t.Helper()
	s, err := Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	w, err := s.CallWriter(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s, w
}

// writeCalls records calls as they are, with their own times.
func writeCalls(ctx context.Context, w *CallWriter, box string, calls []proto.Call) error {
	ends := make([]SandboxCall, len(calls))
	for i, call := range calls {
		w.now = func() time.Time { return calls[i].Time }
		if err := w.Add(ctx, box, &call, 0); err != nil {
			return err
		}
		calls[i].Seq = call.Seq
		ends[i] = SandboxCall{box, calls[i]}
	}
	return w.Update(ctx, ends)
}

func callSeqs(calls []proto.Call) (seqs []int64) {
	for _, call := range calls {
		seqs = append(seqs, call.Seq)
	}
	return seqs
}

func TestHistoryQueriesAgreeWithAPlainFilter(t *testing.T) {
	s, w := openHistory(t)
	ctx, boxes := t.Context(), 0
	rapid.Check(t, func(t *rapid.T) {
		boxes++
		box, now := fmt.Sprint("box-", boxes), historyEpoch
		calls := make([]proto.Call, rapid.IntRange(0, 25).Draw(t, "calls"))
		for i := range calls {
			now = now.Add(time.Duration(rapid.IntRange(0, 5000).Draw(t, "gap")) * time.Millisecond)
			calls[i] = proto.Call{
				Time: now, Duration: proto.Millis(rapid.IntRange(0, 100_000).Draw(t, "duration")),
				Kind:  rapid.SampledFrom([]proto.CallKind{proto.CallExec, proto.CallFile}).Draw(t, "kind"),
				State: rapid.SampledFrom([]proto.CallState{proto.CallAnswered, proto.CallPending}).Draw(t, "state"),
			}
		}
		if err := writeCalls(ctx, w, box, calls); err != nil {
			t.Fatal(err)
		}
		from := historyEpoch.Add(time.Duration(rapid.IntRange(0, 30_000).Draw(t, "from")) * time.Millisecond)
		to := from.Add(time.Duration(rapid.IntRange(0, 30_000).Draw(t, "length")) * time.Millisecond)

		want := slices.DeleteFunc(slices.Clone(calls), func(c proto.Call) bool {
			return c.Time.After(to) || c.State != proto.CallPending && c.Time.Add(c.Duration.Duration()).Before(from)
		})
		got, err := s.CallsOverlapping(ctx, box, from, to, 100)
		if err != nil || !slices.Equal(callSeqs(got), callSeqs(want)) {
			t.Fatalf("overlapping: got %v, %v; want %v", callSeqs(got), err, callSeqs(want))
		}

		q := proto.TimelineQuery{Since: from, Until: to, Kinds: []string{"exec"}, After: rapid.Int64Range(0, 5).Draw(t, "after"), Last: rapid.IntRange(1, 30).Draw(t, "last")}
		want = slices.DeleteFunc(slices.Clone(calls), func(c proto.Call) bool {
			return c.Time.Before(from) || c.Time.After(to) || c.Kind != proto.CallExec || c.Seq <= q.After
		})
		want, got = want[max(len(want)-q.Last, 0):], nil
		for call, err := range s.Calls(ctx, box, q, false) {
			if got = append(got, call); err != nil {
				t.Fatal(err)
			}
		}
		if !slices.Equal(callSeqs(got), callSeqs(want)) {
			t.Fatalf("filtered: got %v, want %v", callSeqs(got), callSeqs(want))
		}
	})
}

func TestACrowdOfShortCallsHidesNoLongOne(t *testing.T) {
	s, w := openHistory(t)
	writes := []proto.Call{{Time: historyEpoch, State: proto.CallAnswered, Duration: 3_600_000}}
	for range 2 * pageCalls {
		writes = append(writes, proto.Call{Time: historyEpoch.Add(time.Minute), State: proto.CallAnswered, Duration: 1})
	}
	if err := writeCalls(t.Context(), w, "box", writes); err != nil {
		t.Fatal(err)
	}
	got, err := s.CallsOverlapping(t.Context(), "box", historyEpoch.Add(time.Minute), historyEpoch.Add(time.Minute), 3)
	if err != nil || len(got) != 4 || got[0].Seq != 1 {
		t.Errorf("got %v, %v; want call 1 and three more", callSeqs(got), err)
	}
	paged := 0
	for call, err := range s.Calls(t.Context(), "box", proto.TimelineQuery{}, false) {
		if paged++; err != nil || call.Seq != int64(paged) {
			t.Fatalf("call %d is %d, %v", paged, call.Seq, err)
		}
	}
	if paged != len(writes) {
		t.Errorf("read %d of %d calls", paged, len(writes))
	}
}

func TestAQueryByTimeSeeksAndDoesNotScan(t *testing.T) {
	s, _ := openHistory(t)
	var id, parent, unused int
	var step string
	err := s.recordReader.QueryRow("EXPLAIN QUERY PLAN SELECT id"+byTime+" AND span = 1 AND started_at > 2", "box").Scan(&id, &parent, &unused, &step)
	if err != nil || !strings.Contains(step, "(<expr>=? AND span=? AND started_at>?)") {
		t.Errorf("got %q, %v", step, err)
	}
}

// BenchmarkHistory shows that what an exec and a diagnosis ask of a history does not grow with it.
func BenchmarkHistory(b *testing.B) {
	s, w := openHistory(b)
	ctx, written := b.Context(), 0
	next := func() proto.Call {
		written++
		return proto.Call{
			Time: historyEpoch.Add(time.Duration(written) * 10 * time.Millisecond), Kind: proto.CallExec, State: proto.CallLost,
			CommandID: fmt.Sprintf("cmd-%x", uint64(written)*0x9e3779b97f4a7c15), Duration: proto.Millis(written % 40), Request: []byte(`{"argv":["true"]}`),
		}
	}
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	for _, size := range []int{10_000, 1_000_000} {
		// One statement makes what a million commits would.
		must(writeCalls(ctx, w, "box", []proto.Call{next()}))
		_, err := s.recordWriter.ExecContext(ctx, `WITH RECURSIVE n(i) AS (SELECT ?1 + 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?2)
			INSERT INTO calls SELECT id + i - 1, started_at + (i - 1) * 10000000, i % 3, kind, request_id, hex(randomblob(10)), bytes, body, request, upload
			FROM n, (SELECT * FROM calls ORDER BY id LIMIT 1)`, written, size)
		must(err)
		written = size
		clear(w.lastID)
		middle := historyEpoch.Add(time.Duration(size/2) * 10 * time.Millisecond)
		b.Run(fmt.Sprint("overlapping/", size), func(b *testing.B) {
			for b.Loop() {
				_, err := s.CallsOverlapping(ctx, "box", middle, middle.Add(time.Second), 50)
				must(err)
			}
		})
		b.Run(fmt.Sprint("last/", size), func(b *testing.B) {
			for b.Loop() {
				for _, err := range s.Calls(ctx, "box", proto.TimelineQuery{Until: middle, Last: 50}, false) {
					must(err)
				}
			}
		})
		b.Run(fmt.Sprint("record/", size), func(b *testing.B) {
			for b.Loop() {
				call := next()
				must(w.Add(context.Background(), "box", &call, 0))
			}
		})
	}
}
