// Package recorder is the supervisor's flight recorder. It observes sandboxes, keeps
// their logs, events and resource samples.
//
// Recording never holds up a sandbox. When it fails, as on a full disk, [Recorder.Problems]
// says so, and what can be had again is collected once there is room.
package recorder

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/secret"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/logs"
)

// Config bounds what is recorded. Start from [DefaultConfig].
type Config struct {
	// SandboxLogBudget and TotalLogBudget are the disk space for one sandbox's logs, and for all.
	SandboxLogBudget int64
	TotalLogBudget   int64
	// LogRate is how many bytes a second are read from the agents that flood, all together.
	LogRate int64
	// LogRetention is how long log lines are kept.
	LogRetention time.Duration
	// SampleInterval is the time between samples of a sandbox that is at work.
	SampleInterval time.Duration
}

// DefaultConfig returns the settings of a supervisor with no config file.
func DefaultConfig() Config {
	return Config{SandboxLogBudget: 64 << 20, TotalLogBudget: 2 << 30, LogRate: 4 << 20, LogRetention: 7 * 24 * time.Hour, SampleInterval: time.Second}
}

// Sandboxes is what a Recorder needs of a [sandbox.Manager].
type Sandboxes interface {
	Status(ref string) (proto.Sandbox, error)
	Spec(ref string) (proto.Spec, error)
	List(q proto.SandboxQuery) []proto.Sandbox
	ProbeNow(id string)
}

// Engine is what a Recorder needs of a driver.
type Engine interface {
	Console(ctx context.Context, ref driver.Ref, after time.Time) ([]driver.ConsoleLine, error)
	ReadArchive(ctx context.Context, ref driver.Ref, path string) (io.ReadCloser, error)
}

// History is what a Recorder needs of a [history.History].
type History interface {
	Secrets(sandboxID string, env map[string]string) (secret.Set, error)
}

// A Recorder is a [sandbox.Observer].
type Recorder struct {
	config    Config
	db        *store.Store
	archive   *logs.Archive
	channel   logs.Channel
	engine    Engine
	log       *slog.Logger
	metrics   *metrics
	sandboxes Sandboxes
	history   History

	timeline timeline
	samples  sampleQueue

	// closing ends, and followers counts, the goroutine that each agent has.
	closing   context.Context
	close     context.CancelFunc
	followers sync.WaitGroup

	mu sync.Mutex
	// live holds the sandboxes whose agent is up, by id.
	live map[string]*tracked
	// unsalvaged holds the containers, by sandbox id, whose dead agent may have lines that it never sent.
	unsalvaged map[string]silenced
}

var _ sandbox.Observer = (*Recorder)(nil)

// OpenLogs opens the logs that a recorder keeps in the store's directory. The caller closes them after the recorder.
func OpenLogs(config Config, db *store.Store) (*logs.Archive, error) {
	return logs.Open(filepath.Join(db.Dir(), "logs"), logs.Budget{Sandbox: config.SandboxLogBudget, Total: config.TotalLogBudget})
}

// SandboxLogger returns a logger that also copies each line with a sandbox_id to that sandbox's supervisor.log.
func SandboxLogger(log *slog.Logger, archive *logs.Archive) *slog.Logger {
	return slog.New(slog.NewMultiHandler(log.Handler(), archive.Handler()))
}

// New returns a recorder, which starts to record once it is given to [sandbox.Manager.Run].
func New(config Config, db *store.Store, archive *logs.Archive, engine Engine, sandboxes Sandboxes, history History, log *slog.Logger) *Recorder {
	r := &Recorder{
		config: config, db: db, archive: archive, channel: logs.NewChannel(config.LogRate), engine: engine, sandboxes: sandboxes, history: history, log: log,
		live: map[string]*tracked{}, unsalvaged: map[string]silenced{},
	}
	r.closing, r.close = context.WithCancel(context.Background())
	r.metrics = newMetrics(r)
	return r
}

// Run takes samples and applies retention until ctx ends.
func (r *Recorder) Run(ctx context.Context) error {
	const sweepInterval = 10 * time.Minute
	sampling := time.NewTicker(r.config.SampleInterval)
	defer sampling.Stop()
	sweeping := time.NewTicker(min(sweepInterval, r.config.LogRetention))
	defer sweeping.Stop()
	r.sweep(time.Now())
	var failing bool
	for {
		select {
		case <-ctx.Done():
			return nil
		case now := <-sweeping.C:
			r.sweep(now)
		case now := <-sampling.C:
			for _, t := range r.tracked() {
				r.sampleIfDue(t, now)
			}
			r.flushEvents()
			r.FlushSamples()
			problems := r.Problems()
			if len(problems) > 0 && !failing {
				r.log.Error(problems[0])
			} else if len(problems) == 0 && failing {
				r.log.Info("recording works again")
			}
			failing = len(problems) > 0
		}
	}
}

// sweep applies retention. Nobody else would drop the record of a sandbox that the store
// does not know, as after the loss of its database. That waits until its last line has
// expired, since the sandbox may yet be adopted.
func (r *Recorder) sweep(now time.Time) {
	emptied, err := r.archive.Expire(now.Add(-r.config.LogRetention))
	if err != nil {
		r.log.Warn("cannot apply the retention of logs", "error", err)
	}
	for _, id := range emptied {
		if _, err := r.sandboxes.Status(id); errors.Is(err, proto.CodeSandboxNotFound) {
			r.Forget(sandbox.Identity{ID: id})
		}
	}
}

// Close stops following agents, and writes what waits. Call it before the store is closed.
func (r *Recorder) Close() {
	r.mu.Lock()
	r.close()
	r.mu.Unlock()
	r.followers.Wait()
	r.flushEvents()
	r.FlushSamples()
}

// Problems says what cannot be recorded now.
func (r *Recorder) Problems() []string {
	var problems []string
	for _, err := range []error{r.archive.Failure(), r.timeline.failure(), r.samples.failure()} {
		if err != nil {
			problems = append(problems, "recording is degraded: "+err.Error())
		}
	}
	return problems
}

// Forget drops all that is kept about a sandbox.
func (r *Recorder) Forget(box sandbox.Identity) {
	r.timeline.wake(box.ID)
	r.mu.Lock()
	delete(r.unsalvaged, box.ID)
	r.mu.Unlock()
	if err := errors.Join(r.archive.Remove(box.ID), r.db.ForgetTimeline(context.Background(), box.ID)); err != nil {
		r.log.Warn("cannot drop the record of a deleted sandbox", "sandbox", box.Name, "sandbox_id", box.ID, "error", err)
	}
}

func (r *Recorder) tracked() []*tracked {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.live))
}

// find returns nil for a sandbox whose agent is not up.
func (r *Recorder) find(id string) *tracked {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.live[id]
}
