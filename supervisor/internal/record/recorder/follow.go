package recorder

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/logs"
)

const (
	// lingerTime is how long an agent's stream is still read once the agent is gone.
	lingerTime = time.Second
	// catchUpTimeout is how long a reader of the record waits for an agent's newest lines.
	catchUpTimeout = 2 * time.Second
)

// A tracked holds the log collector and the meter of a sandbox whose agent is up.
type tracked struct {
	agent *agentconn.Agent
	pace  *logs.Pace
	// collector is set when ready is closed.
	collector *logs.Collector
	ready     chan struct{}
	meter     meter
	// events counts those recorded since the agent came up.
	events atomic.Int64
	// samples counts likewise, under the sample queue's lock.
	samples int
}

func sourceOf(box sandbox.Identity) logs.Source {
	return logs.Source{ID: box.ID, Name: box.Name, RunID: box.RunID}
}

// AgentUp starts to follow an agent's journal and to sample its sandbox.
func (r *Recorder) AgentUp(agent *agentconn.Agent) {
	t := &tracked{agent: agent, pace: r.channel.NewPace(), ready: make(chan struct{})}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closing.Err() != nil {
		return
	}
	r.live[agent.ID] = t
	delete(r.unsalvaged, agent.ID)
	r.followers.Go(func() {
		defer r.untrack(t)
		t.meter.open(agent.Cgroup)
		r.trimEvents(agent.ID)
		r.follow(t)
	})
}

func (r *Recorder) untrack(t *tracked) {
	r.queueSamples(t, t.meter.last())
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.live[t.agent.ID] == t {
		delete(r.live, t.agent.ID)
		r.archive.CloseFiles(t.agent.ID)
	}
}

// follow collects until the agent is gone. After any failure it asks again from where the
// logs end, so that neither a broken link nor a full disk costs a line that the agent still has.
func (r *Recorder) follow(t *tracked) {
	const shortest, longest = 100 * time.Millisecond, 5 * time.Second
	ctx, cancel := context.WithCancel(r.closing)
	defer cancel()
	gone := t.agent.Context()
	defer context.AfterFunc(gone, func() { time.AfterFunc(lingerTime, cancel) })()

	for pause := shortest; ; pause = min(2*pause, longest) {
		began := time.Now()
		if err := r.followOnce(ctx, t); err != nil && gone.Err() == nil && ctx.Err() == nil {
			r.log.Debug("cannot follow an agent's logs", "sandbox", t.agent.Name, "error", err)
		}
		if time.Since(began) > longest {
			pause = shortest
		}
		select {
		case <-gone.Done():
			return
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (r *Recorder) followOnce(ctx context.Context, t *tracked) (err error) {
	if t.collector == nil {
		intake := r.intake(t.agent.Identity)
		notice := func(record *proto.LogRecord) {
			if record.Log == proto.LogCommand || record.Event != "" {
				t.meter.sampleClosely()
			}
			intake(record)
		}
		if t.collector, err = r.archive.NewCollector(ctx, sourceOf(t.agent.Identity), t.agent.Boot, notice); err != nil {
			return err
		}
		close(t.ready)
	}
	return t.collect(ctx, true, t.pace)
}

// collect reads the agent's journal from where the logs end. Only ctx and pace bound that.
func (t *tracked) collect(ctx context.Context, follow bool, pace *logs.Pace) error {
	q := t.collector.Position()
	q.Follow = follow
	journal, err := t.agent.Journal(ctx, q)
	if err != nil {
		return err
	}
	defer journal.Close()
	return t.collector.Take(ctx, journal, pace)
}

// pull collects what the agent has logged so far.
func (t *tracked) pull(ctx context.Context, pace *logs.Pace) error {
	select {
	case <-t.ready:
		return t.collect(ctx, false, pace)
	case <-t.agent.Context().Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// cannotAnswer is true for a sandbox whose agent is known not to answer.
func (r *Recorder) cannotAnswer(id string) bool {
	box, err := r.sandboxes.Status(id)
	return err != nil || box.State == proto.StatePaused || box.Health == proto.Unresponsive
}

// catchUp collects the newest lines, so that a reader sees what it has just caused. If an agent is slow, the reader gets older ones.
func (r *Recorder) catchUp(ctx context.Context, id string) {
	r.salvageIfDue(ctx, id)
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	sandboxes := []*tracked{r.find(id)}
	if id == logs.Everyone {
		sandboxes = r.tracked()
	}
	var pulls errgroup.Group
	pulls.SetLimit(16)
	for _, t := range sandboxes {
		if t != nil && !t.pace.Flooding() && !r.cannotAnswer(t.agent.ID) {
			pulls.Go(func() error { return t.pull(ctx, t.pace) })
		}
	}
	_ = pulls.Wait() // the follower asks again
}
