package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
)

// Pass -rapid.seed=0 for fresh cases.
func init() { _ = flag.Set("rapid.seed", "1") }

const quiet, loud = "quiet", "loud"

func open(t *testing.T, dir string, config Config) (*History, []*Entry) {
	t.Helper()
	db, err := store.Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	h, inherited, err := Open(t.Context(), config, db, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return h, inherited
}

var sandboxEnv = map[string]string{"KEY": "sandbox-secret", "DEBUG": "1"}

func all(t *testing.T, h *History, sandboxID string) (calls []proto.Call) {
	t.Helper()
	for call, err := range h.Calls(t.Context(), sandboxID, sandboxEnv, proto.TimelineQuery{}, true) {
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
	h, _ := open(t, dir, DefaultConfig())
	h.Begin(quiet, command("running"))
	h.Begin(quiet, proto.Call{Kind: proto.CallFile})
	_ = h.db.Close()

	h, inherited := open(t, dir, DefaultConfig())
	h.Begin(quiet, command("next")).Finish(200, exited(""))
	if calls := all(t, h, quiet); calls[0].State != proto.CallPending || calls[1].State != proto.CallLost || calls[2].Seq != 3 {
		t.Errorf("got %+v", calls)
	}
	inherited[0].Finish(200, exited("late"))
	if first := all(t, h, quiet)[0]; first.State != proto.CallAnswered || first.Result.Stdout != "late" {
		t.Errorf("got %+v", first)
	}
}

func TestAnIDIsKnownWhateverBecomesOfItsRow(t *testing.T) {
	dir, config := t.TempDir(), DefaultConfig()
	config.Retention = time.Nanosecond
	h, _ := open(t, dir, config)
	// Release 0.1.0 kept ids only in rows.
	h.Begin(quiet, command("older")).Finish(200, exited(""))
	h.flush()
	if err := errors.Join(h.db.Close(), os.RemoveAll(h.ids.dir)); err != nil {
		t.Fatal(err)
	}
	h, _ = open(t, dir, config)
	h.BeginCommand(quiet, command("ran"), 7, true).Finish(200, exited(""))
	h.BeginCommand(quiet, command("ran"), 8, false).Refuse(proto.CodeCommandConflict)
	h.BeginCommand(quiet, command("refused"), 7, true).Refuse(proto.CodeBusy)
	h.BeginCommand(quiet, command("not-started"), 7, true).Finish(200, &proto.Result{Outcome: proto.OutcomeNotStarted})
	h.BeginCommand(loud, command("elsewhere"), 7, true)
	for _, hasRows := range []bool{true, false} {
		for id, digest := range map[string]uint64{"older": 0, "ran": 7} {
			if got, err := h.FindCommand(quiet, id); err != nil || got == nil || got.Digest != digest || (got.Seq != 0) != hasRows {
				t.Errorf("%s, with rows %v: got %+v, %v", id, hasRows, got, err)
			}
		}
		for _, id := range []string{"refused", "not-started", "elsewhere"} {
			if got, err := h.FindCommand(quiet, id); got != nil || err != nil {
				t.Errorf("%s, with rows %v: got %+v, %v", id, hasRows, got, err)
			}
		}
		if err := h.prune(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestTheIDLogIsBoundedAndKeepsTheLatest(t *testing.T) {
	l := &idLog{dir: t.TempDir()}
	const perFile = maxIDLog / idRecordSize
	older, newer := l.files(quiet)
	// The newer file is full, and ends with a part of a record.
	full := append(appendIDRecord(make([]byte, maxIDLog-idRecordSize), "kept", 1), 0xff)
	if err := errors.Join(os.WriteFile(older, appendIDRecord(nil, "dropped", 1), 0o600), os.WriteFile(newer, full, 0o600), l.add(quiet, "last", 1), l.add(quiet, "next", 1)); err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string]bool{"dropped": false, "kept": true, "last": true, "next": true} {
		if _, used, err := l.find(quiet, id); used != want || err != nil {
			t.Errorf("%s, after %d more: got %v, %v", id, perFile, used, err)
		}
	}
}

func TestAnUploadIsKeptWholeOrNotAtAll(t *testing.T) {
	config := DefaultConfig()
	config.MaxUpload = 3 * spoolMemory
	h, _ := open(t, t.TempDir(), config)
	for i, size := range []int{0, 10, spoolMemory, spoolMemory + 1, 3 * spoolMemory, 3*spoolMemory + 1} {
		data, spool, entry := bytes.Repeat([]byte("0123456"), size)[:size], h.Spool(true), h.Begin(quiet, proto.Call{Kind: proto.CallFile})
		for part := range slices.Chunk(data, 100_000) {
			_, _ = spool.Write(part)
		}
		entry.Sent(spool)
		entry.Accept(202)
		entry.Answer(200, nil)
		if got := all(t, h, quiet)[i].Upload; got.Size != int64(size) || got.Kept != (size <= 3*spoolMemory) || got.Kept && !bytes.Equal(got.Data, data) {
			t.Errorf("of %d bytes, kept %d (%v)", size, len(got.Data), got.Kept)
		}
	}
}

func TestAFloodCostsOnlyItsOwnOldestCalls(t *testing.T) {
	config := DefaultConfig()
	config.TotalBudget = 64 << 10
	h, _ := open(t, t.TempDir(), config)
	h.Begin(quiet, command("kept")).Finish(200, exited("hi"))
	h.Begin(loud, command("pending"))
	for range 300 {
		h.Begin(loud, command("flood")).Finish(200, exited(strings.Repeat("x", 1000)))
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
	if entry := h.Begin(quiet, command("again")); entry.Call.Seq != 2 {
		t.Errorf("sequence number %d follows 1", entry.Call.Seq)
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
		kept := Trim(transcript.Into(exited("")), limit)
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

func TestASecretOutlivesTheCallThatGaveIt(t *testing.T) {
	dir := t.TempDir()
	h, _ := open(t, dir, DefaultConfig())
	h.AddSecrets(quiet, map[string]string{"PIN": "session-secret"}, SessionQuota)
	if h.AddSecrets(quiet, map[string]string{"OWN": "own-secret"}, Quota{Values: 1, Bytes: 100}) {
		t.Error("a value past the quota was taken")
	}
	printed := command("printed")
	printed.Request = []byte(`{"script":"echo \"env\"","env":{"OWN":"own-secret"}}`)
	h.Begin(quiet, printed).Finish(200, exited("sandbox-secret session-secret own-secret 1"))
	typed := command("typed")
	typed.Summary, typed.Request = "login session-se…", []byte(`{"argv":["login","session-secret"]}`)
	h.Begin(quiet, typed).Finish(200, exited(""))
	h.flush()
	_ = h.db.Close()

	h, _ = open(t, dir, DefaultConfig())
	shown, _ := json.Marshal(all(t, h, quiet))
	for _, want := range []string{`"env":{"OWN":"***"}`, `"stdout":"*** *** *** 1"`, `"script":"echo \"env\""`, `"login ***…"`, `["login","***"]`, `"masked":true`} {
		if bytes.Count(shown, []byte(want)) != 1 {
			t.Errorf("%s lacks %s", shown, want)
		}
	}
}
