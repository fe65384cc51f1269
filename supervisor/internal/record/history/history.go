// Package history keeps a row for every call made on a sandbox. It calls no agent.
//
// A call is written before it is forwarded, and again when its end is known. A failure to
// record fails no call: while the store cannot be written, [History.Problem] says so.
package history

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
)

const (
	// flushDelay is how long a command's result waits to share a commit with others. If the
	// supervisor is killed meanwhile, the next one gets the result from the agent.
	flushDelay = 25 * time.Millisecond
	// retryDelay is the time between attempts to write to a store that failed.
	retryDelay = time.Second
	// maxUnwritten bounds the ends that are held while the store fails.
	maxUnwritten = 1024
	// problemLinger keeps a problem in view after the last failure, since a disk that
	// is nearly full takes some writes and refuses others.
	problemLinger = 5 * time.Second
)

// Config bounds what is kept. Sizes are in bytes. Start from [DefaultConfig].
type Config struct {
	// SandboxBudget is for one sandbox's history, and TotalBudget for all. The oldest calls go first.
	SandboxBudget int64
	TotalBudget   int64
	// Retention is how long a call is kept.
	Retention time.Duration
	// MaxOutput is how much is kept from the start of each of a command's streams.
	MaxOutput int64
	// MaxUpload is the largest file, archive or input that is kept for replay.
	MaxUpload int64
}

// DefaultConfig returns the settings of a supervisor with no config file.
func DefaultConfig() Config {
	return Config{SandboxBudget: 256 << 20, TotalBudget: 2 << 30, Retention: 30 * 24 * time.Hour, MaxOutput: 16 << 10, MaxUpload: 8 << 20}
}

// A History holds the calls of all sandboxes.
type History struct {
	config Config
	db     *store.Store
	writer *store.CallWriter
	ids    *idLog
	log    *slog.Logger

	// flushDue and pruneDue wake Run.
	flushDue, pruneDue chan struct{}
	sincePrune         atomic.Int64

	// loading lets one large upload at a time into memory, and flushing keeps writes in
	// order. The locks are taken in the order in which they stand here.
	loading  sync.Mutex
	flushing sync.Mutex
	secrets  secretCache

	mu        sync.Mutex
	unwritten []store.SandboxCall
	forgotten []string
	failure   error
	failedAt  time.Time
	// recovered is true once a write has succeeded since the failure.
	recovered bool
	missed    int64
}

// Open goes on with the history of the last supervisor. Calls that were under way then are lost,
// except for commands, which may still be running. It returns their entries for the caller to end.
func Open(ctx context.Context, config Config, db *store.Store, log *slog.Logger) (*History, []*Entry, error) {
	writer, err := db.CallWriter(ctx)
	if err != nil {
		return nil, nil, err
	}
	pending, err := db.PendingCalls(ctx)
	if err != nil {
		return nil, nil, err
	}
	h := &History{
		config: config, db: db, writer: writer, ids: &idLog{dir: filepath.Join(db.Dir(), "command-ids"), db: db}, log: log,
		flushDue: make(chan struct{}, 1), pruneDue: make(chan struct{}, 1),
	}
	h.note(h.ids.create(ctx), 0)
	var commands []*Entry
	for _, row := range pending {
		if row.Call.Kind == proto.CallExec {
			entry := h.newEntry(row.SandboxID, row.Call)
			req := RequestOf(&row.Call)
			entry.inherited, entry.MaxOutput, entry.NoRecord = true, req.MaxOutput, req.NoRecord
			commands = append(commands, entry)
			continue
		}
		row.Call.State = proto.CallLost
		row.Call.Error = proto.CodeUnreachable.Errorf("the supervisor ended before this call was answered")
		h.unwritten = append(h.unwritten, row)
	}
	h.flush()
	return h, commands, nil
}

// Run writes results and keeps the history within its budgets, until ctx ends.
func (h *History) Run(ctx context.Context) error {
	var pruner sync.WaitGroup
	pruner.Go(func() { h.keepPruning(ctx) })
	for delay := flushDelay; await(ctx, h.flushDue) && sleep(ctx, delay); {
		if delay = flushDelay; !h.flush() {
			delay = retryDelay
		}
	}
	pruner.Wait()
	h.flush()
	h.ids.close()
	return nil
}

// Begin records a call that is about to be made. The caller must end the entry.
func (h *History) Begin(sandboxID string, call proto.Call) *Entry { return h.begin(sandboxID, call, 0) }

// BeginCommand is Begin for a call that asks to start a command, with the digest of its
// request. first is false if the command's id has been used before.
func (h *History) BeginCommand(sandboxID string, call proto.Call, digest uint64, first bool) *Entry {
	entry := h.begin(sandboxID, call, digest)
	if entry.first = first; first {
		err := h.ids.add(sandboxID, call.CommandID, digest)
		h.noteFailure(err)
		entry.Unguarded = err != nil
	}
	return entry
}

// Prepare reserves space for the ids of a sandbox's next commands.
func (h *History) Prepare(sandboxID string) { h.ids.prepare(sandboxID) }

func (h *History) begin(sandboxID string, call proto.Call, digest uint64) *Entry {
	call.Time = time.Now()
	if len(call.Request) > MaxRequest {
		call.Request = nil
	}
	h.note(h.writer.Add(context.Background(), sandboxID, &call, digest), 1)
	h.grew([]store.SandboxCall{{Call: call}})
	return h.newEntry(sandboxID, call)
}

// Forget drops a sandbox's history, in the background.
func (h *History) Forget(sandboxID string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.forgotten = append(h.forgotten, sandboxID)
	wake(h.pruneDue)
}

// flush writes what is waiting, and reports whether it could.
func (h *History) flush() bool {
	h.flushing.Lock()
	defer h.flushing.Unlock()
	// Secrets go first, so that no output is stored without what masks it.
	if err := h.secrets.save(h.db); err != nil {
		h.note(err, 0)
		wake(h.flushDue)
		return false
	}
	h.mu.Lock()
	ends := h.unwritten
	h.unwritten = nil
	h.mu.Unlock()
	if len(ends) == 0 {
		return true
	}
	err := h.writer.Update(context.Background(), ends)
	if h.note(err, 0); err == nil {
		h.grew(ends)
		return true
	}
	for i := range ends {
		if call := &ends[i].Call; call.Upload != nil {
			call.Upload = &proto.Upload{Size: call.Upload.Size} // Its data may be what does not fit.
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unwritten = append(ends, h.unwritten...)
	wake(h.flushDue)
	return false
}

// queue has a row written with the next flush.
func (h *History) queue(row store.SandboxCall) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failure != nil && !h.recovered {
		h.unwritten = h.unwritten[max(len(h.unwritten)-maxUnwritten, 0):]
	}
	h.unwritten = append(h.unwritten, row)
	wake(h.flushDue)
}

// noteFailure is note for a step whose success does not show that the store can be written.
func (h *History) noteFailure(err error) {
	if err != nil {
		h.note(err, 0)
	}
}

// note keeps track of whether the store can be written. calls is how many went unrecorded if err is set.
func (h *History) note(err error, calls int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		if h.failure != nil && !h.recovered {
			h.log.Info("history is being recorded again", "calls_missed", h.missed)
		}
		h.recovered = true
		return
	}
	if h.problem() == "" {
		h.missed = 0
		h.log.Error("history cannot be recorded, and commands go on without it", "error", err)
	}
	h.failure, h.failedAt, h.recovered = err, time.Now(), false
	h.missed += calls
}

// Problem says why calls are not being recorded, or is empty.
func (h *History) Problem() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.problem()
}

func (h *History) problem() string {
	if h.failure == nil || h.recovered && time.Since(h.failedAt) > problemLinger {
		return ""
	}
	return fmt.Sprintf("history is incomplete, with %d calls not recorded: %v", h.missed, h.failure)
}

// Calls yields the calls that match q, oldest first. Unless q asks for secrets, they are
// masked for a sandbox with the environment env. The data of uploads is left out unless asked for.
func (h *History) Calls(ctx context.Context, sandboxID string, env map[string]string, q proto.TimelineQuery, withUploads bool) iter.Seq2[proto.Call, error] {
	return func(yield func(proto.Call, error) bool) {
		h.flush()
		for call, err := range h.db.Calls(ctx, sandboxID, q, withUploads) {
			if err == nil && !q.WithSecrets {
				call, err = h.masked(sandboxID, env, call)
			}
			if !yield(call, err) {
				return
			}
		}
	}
}

// Evidence returns the last q.Last calls that match q, masked for a sandbox with the environment env.
// A q with both Since and Until selects the calls that were under way then, whenever they began.
func (h *History) Evidence(ctx context.Context, sandboxID string, env map[string]string, q proto.TimelineQuery) (calls []proto.Call, err error) {
	h.flush()
	if !q.Since.IsZero() && !q.Until.IsZero() {
		calls, err = h.db.CallsOverlapping(ctx, sandboxID, q.Since, q.Until, q.Last)
	} else {
		for call, err := range h.db.Calls(ctx, sandboxID, q, false) {
			if err != nil {
				return nil, err
			}
			calls = append(calls, call)
		}
	}
	for i := 0; i < len(calls) && err == nil; i++ {
		calls[i], err = h.masked(sandboxID, env, calls[i])
	}
	if err != nil {
		return nil, err
	}
	return calls, nil
}

// A Command is the call that started a command. If only its id and digest are still known, it has no Seq.
type Command = store.StartedCommand

// FindCommand returns the first call that may have started a command, or nil if none has.
// It fails if damage keeps it from telling.
func (h *History) FindCommand(sandboxID, commandID string) (*Command, error) {
	command, err := h.writer.FirstCallOf(context.Background(), sandboxID, commandID)
	if command != nil && command.State == proto.CallPending {
		h.flush()
		command, err = h.writer.FirstCallOf(context.Background(), sandboxID, commandID)
	}
	h.noteFailure(err)
	switch digest, used, idsErr := h.ids.find(sandboxID, commandID); {
	// Once the first call's row is gone, the earliest that is left may be that of another request which reused the id.
	case command != nil && (!used || digest == 0 || digest == command.Digest):
		return command, nil
	case used:
		return &Command{Call: proto.Call{CommandID: commandID, Time: time.Now()}, Digest: digest}, nil
	case store.Damaged(err):
		return nil, err
	default:
		return nil, idsErr
	}
}

func wake(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// await and sleep report whether ctx is still alive.
func await(ctx context.Context, signal <-chan struct{}) bool {
	select {
	case <-signal:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
