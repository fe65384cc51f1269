// Package history records every call made on a sandbox.
//
// A call is written before it is forwarded, and again when its end is known. A command
// whose caller is not there to see it end is followed until it does. Recording never
// fails a call: while the store cannot be written, [History.Problem] says so.
package history

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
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

// A History holds the calls of all sandboxes. It learns of their fate through [History.Observing].
type History struct {
	config Config
	guard  agentconn.Limits
	db     *store.Store
	writer *store.CallWriter
	log    *slog.Logger

	// life ends when Run does, and followers with it.
	life      context.Context // followers are started by callers that have none
	end       context.CancelFunc
	followers sync.WaitGroup
	// dirty and crowded wake Run, to flush and to prune.
	dirty, crowded chan struct{}
	sincePrune     atomic.Int64

	// claiming makes one step of looking for an id and recording it, and flushing keeps
	// ends in order. The locks are taken in the order in which they stand here.
	claiming sync.Mutex
	flushing sync.Mutex

	mu sync.Mutex
	// commands holds each command that has no end yet, by sandbox id.
	commands  map[string]*openCommands
	unwritten []store.SandboxCall
	forgotten []string
	failure   error
	failedAt  time.Time
	// recovered is true once a write has succeeded since the failure.
	recovered bool
	missed    int64
}

// Open takes up the history where the last supervisor left it. Calls that were under way
// then are lost, but commands may still be running, and are followed once their agent is up.
func Open(ctx context.Context, config Config, g agentconn.Limits, db *store.Store, log *slog.Logger) (*History, error) {
	writer, err := db.CallWriter(ctx)
	if err != nil {
		return nil, err
	}
	pending, err := db.PendingCalls(ctx)
	if err != nil {
		return nil, err
	}
	h := &History{
		config: config, guard: g, db: db, writer: writer, log: log,
		dirty: make(chan struct{}, 1), crowded: make(chan struct{}, 1), commands: map[string]*openCommands{},
	}
	h.life, h.end = context.WithCancel(context.WithoutCancel(ctx))
	for _, write := range pending {
		if entry := h.track(write.SandboxID, write.Call); write.Call.Kind == proto.CallExec {
			entry.unattended, entry.inherited = true, true
		} else {
			write.Call.State = proto.CallLost
			write.Call.Error = proto.CodeUnreachable.Errorf("the supervisor ended before this call was answered")
			h.unwritten = append(h.unwritten, write)
		}
	}
	h.flush()
	return h, nil
}

// Run writes results and keeps the history within its budgets, until ctx ends.
func (h *History) Run(ctx context.Context) error {
	var pruner sync.WaitGroup
	pruner.Go(func() { h.keepPruning(ctx) })
	for delay := flushDelay; await(ctx, h.dirty) && sleep(ctx, delay); {
		if delay = flushDelay; !h.flush() {
			delay = retryDelay
		}
	}
	h.mu.Lock()
	h.end()
	h.mu.Unlock()
	h.followers.Wait()
	pruner.Wait()
	h.flush()
	return nil
}

// Begin records a call that is about to be made. The caller must end the entry, or have it followed.
func (h *History) Begin(box sandbox.Identity, call proto.Call) *Entry {
	call.RunID, call.Time = box.RunID, time.Now()
	if len(call.Request) > maxRequest {
		call.Request = nil
	}
	h.note(h.writer.Add(context.Background(), box.ID, &call), 1)
	return h.track(box.ID, call)
}

// BeginCommand is Begin for a call that starts a command. If the caller chose the command's id, it
// also returns the first call that had it, or nil. Of two calls at once, exactly one is the first.
func (h *History) BeginCommand(box sandbox.Identity, call proto.Call, chosen bool) (entry *Entry, first *proto.Call) {
	if chosen {
		h.claiming.Lock()
		defer h.claiming.Unlock()
		first = h.FirstCallOf(box.ID, call.CommandID)
	}
	return h.Begin(box, call), first
}

// flush writes the ends that are waiting, and reports whether it could.
func (h *History) flush() bool {
	h.flushing.Lock()
	defer h.flushing.Unlock()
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
			call.Upload = &proto.Upload{Size: call.Upload.Size} // it may be what does not fit
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	ends = append(ends, h.unwritten...)
	h.unwritten = ends[max(len(ends)-maxUnwritten, 0):]
	wake(h.dirty)
	return false
}

// note keeps track of whether the store can be written. If err is set, it cost so many calls.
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

// Calls yields the calls that match q, oldest first, with nothing masked and no upload's data.
func (h *History) Calls(ctx context.Context, sandboxID string, q proto.TimelineQuery) iter.Seq2[proto.Call, error] {
	h.flush()
	return h.db.Calls(ctx, sandboxID, q, false)
}

// CallsWithUploads is Calls with the data of each upload that was kept.
func (h *History) CallsWithUploads(ctx context.Context, sandboxID string, q proto.TimelineQuery) iter.Seq2[proto.Call, error] {
	h.flush()
	return h.db.Calls(ctx, sandboxID, q, true)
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
	mask := NewMask(env)
	for i := range calls {
		calls[i] = mask.Apply(calls[i])
	}
	return calls, err
}

// FirstCallOf returns the first call that may have started a command, or nil. While the
// store cannot be read that is nil too, and only the agent's memory guards against a second run.
func (h *History) FirstCallOf(sandboxID, commandID string) *proto.Call {
	call, found, _ := h.writer.FirstCallOf(context.Background(), sandboxID, commandID)
	if found && call.State == proto.CallPending {
		h.flush()
		call, found, _ = h.writer.FirstCallOf(context.Background(), sandboxID, commandID)
	}
	if !found {
		return nil
	}
	return &call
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
