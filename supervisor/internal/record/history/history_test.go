package history

import (
	"bytes"
	"encoding/json"
	"flag"
	"log/slog"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

// Pass -rapid.seed=0 for fresh cases.
func init() { _ = flag.Set("rapid.seed", "1") }

var quiet, loud = sandbox.Identity{ID: "quiet"}, sandbox.Identity{ID: "loud"}

func open(t *testing.T, dir string, config Config) *History {
	t.Helper()
	db, err := store.Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	h, err := Open(t.Context(), config, agentconn.Limits{}, db, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func all(t *testing.T, h *History, box sandbox.Identity) (calls []proto.Call) {
	t.Helper()
	for call, err := range h.Calls(t.Context(), box.ID, proto.TimelineQuery{}) {
		if calls = append(calls, call); err != nil {
			t.Fatal(err)
		}
	}
	return calls
}

func command(id string) proto.Call {
	return proto.Call{Kind: proto.CallExec, Route: proto.RouteExec.Name, CommandID: id}
}

func exited(stdout string) *proto.Result {
	return &proto.Result{Outcome: proto.OutcomeExited, ExitCode: new(0), Stdout: stdout, StdoutBytes: int64(len(stdout))}
}

func TestAfterARestartOnlyCommandsMayStillEnd(t *testing.T) {
	dir := t.TempDir()
	h := open(t, dir, DefaultConfig())
	h.Begin(quiet, command("running"))
	h.Begin(quiet, proto.Call{Kind: proto.CallFile})
	_ = h.db.Close()

	h = open(t, dir, DefaultConfig())
	h.Begin(quiet, command("next")).Finish(exited(""))
	result := exited("late")
	result.ID = "running"
	if calls := all(t, h, quiet); calls[0].State != proto.CallPending || calls[1].State != proto.CallLost || calls[2].Seq != 3 {
		t.Errorf("got %+v", calls)
	}
	h.Settle(quiet.ID, result)
	if first := all(t, h, quiet)[0]; first.State != proto.CallAnswered || first.Result.Stdout != "late" {
		t.Errorf("got %+v", first)
	}
}

func TestExactlyOneCallIsTheFirstWithAnID(t *testing.T) {
	h := open(t, t.TempDir(), DefaultConfig())
	h.Begin(quiet, command("once")).Refuse(proto.CodeBusy.Errorf("a refused call ran nothing"))
	h.Begin(loud, command("once"))
	var firsts atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if _, first := h.BeginCommand(quiet, command("once"), true); first == nil {
				firsts.Add(1)
			}
		})
	}
	if callers.Wait(); firsts.Load() != 1 {
		t.Errorf("%d calls took themselves for the first", firsts.Load())
	}
}

func TestAFloodCostsOnlyItsOwnOldestCalls(t *testing.T) {
	config := DefaultConfig()
	config.TotalBudget = 64 << 10
	h := open(t, t.TempDir(), config)
	h.Begin(quiet, command("kept")).Finish(exited("hi"))
	h.Begin(loud, command("pending"))
	for range 300 {
		h.Begin(loud, command("flood")).Finish(exited(strings.Repeat("x", 1000)))
	}
	h.flush()
	if err := h.prune(t.Context()); err != nil {
		t.Fatal(err)
	}
	sizes, err := h.db.HistorySizes(t.Context())
	if total := sizes[0].Bytes + sizes[1].Bytes; err != nil || total > config.TotalBudget || total < config.TotalBudget-2000 {
		t.Errorf("got %v, %v; want just under the budget", sizes, err)
	}
	flood := all(t, h, loud)
	if len(all(t, h, quiet)) != 1 || flood[0].CommandID != "pending" || flood[1].Seq < 200 || flood[len(flood)-1].Seq != 301 {
		t.Errorf("the flood kept %d calls, from %d on", len(flood), flood[1].Seq)
	}

	h.config.Retention = time.Nanosecond
	if err := h.prune(t.Context()); err != nil || len(all(t, h, quiet)) != 0 {
		t.Errorf("a call outlived its retention: %v", err)
	}
	if entry := h.Begin(quiet, command("again")); entry.Seq() != 2 {
		t.Errorf("sequence number %d follows 1", entry.Seq())
	}
}

func TestFairShare(t *testing.T) {
	sizes := []store.HistorySize{{Bytes: 100}, {Bytes: 60}, {Bytes: 10}}
	for total, want := range map[int64]int64{170: math.MaxInt64, 150: 80, 110: 50, 15: 5} {
		if got := fairShare(sizes, total); got != want {
			t.Errorf("of %d: got %d, want %d", total, got, want)
		}
	}
}

func TestATranscriptKeepsBothEndsExactly(t *testing.T) {
	const limit = 256
	h := &History{config: Config{MaxOutput: limit}}
	rapid.Check(t, func(t *rapid.T) {
		transcript := h.Transcript()
		var whole []byte
		for range rapid.IntRange(0, 6).Draw(t, "frames") {
			data := bytes.Repeat([]byte(rapid.SampledFrom([]string{"ab", "é€", "\xff\x00"}).Draw(t, "unit")), rapid.IntRange(0, 3000).Draw(t, "times"))
			whole = append(whole, data...)
			transcript.Add(proto.ChannelStderr, data)
		}
		kept := trim(transcript.Into(exited("")), limit)
		_, got := OutputsOf(kept)
		cut := len(whole) > limit
		if !bytes.HasPrefix(whole, got.Head) || !bytes.HasSuffix(whole, got.Tail) || got.Total != int64(len(whole)) || kept.Truncated != cut ||
			len(got.Head) > limit || len(got.Head) < min(len(whole), limit-3) || len(got.Tail) > proto.TailSize || cut == (len(got.Tail) == 0) {
			t.Fatalf("of %d bytes, kept %d and %d, truncated %v", len(whole), len(got.Head), len(got.Tail), kept.Truncated)
		}
		if !bytes.Contains(whole, []byte("\xff")) && kept.Encoding != "" {
			t.Fatal("text was cut within a character")
		}
	})
}

func TestACharacterAcrossTheLimitGoesToTheTail(t *testing.T) {
	if got := (Output{Head: []byte("ab€"), Total: 5}).trim(4); string(got.Head) != "ab" || string(got.Tail) != "€" {
		t.Errorf("kept %q and %q", got.Head, got.Tail)
	}
}

func TestMask(t *testing.T) {
	mask := NewMask(map[string]string{"KEY": "sandbox-secret", "DEBUG": "1"})
	session := proto.Call{Request: []byte(`{"name":"s","env":{"PIN":"session-secret"}}`)}
	printed := proto.Call{Request: []byte(`{"script":"echo \"env\""}`), Result: exited("sandbox-secret session-secret 1")}
	shown, _ := json.Marshal([]proto.Call{mask.Apply(session), mask.Apply(printed)})
	for _, want := range []string{`"env":{"PIN":"***"}`, `"stdout":"*** *** 1"`, `{"script":"echo \"env\""}`} {
		if !bytes.Contains(shown, []byte(want)) {
			t.Errorf("%s lacks %s", shown, want)
		}
	}
	if !strings.Contains(printed.Result.Stdout, "secret") {
		t.Error("the original was changed")
	}
}
