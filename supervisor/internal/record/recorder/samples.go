package recorder

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

// unthinnedSamples is how many of a sandbox's newest samples are never thinned out. The rest
// are halved each time that as many again have been added, so it has three times that at most.
const unthinnedSamples = 1000

// A sampleQueue gathers samples, so that those of all sandboxes share one transaction.
type sampleQueue struct {
	// writing is held while the store is written, so that a reader who flushes sees all before it.
	writing sync.Mutex

	mu      sync.Mutex
	waiting map[string][]proto.Sample
	toThin  []string
	err     error
}

func (q *sampleQueue) failure() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.err
}

func (r *Recorder) queueSamples(t *tracked, samples []proto.Sample) {
	q, id := &r.samples, t.agent.ID
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, sample := range samples {
		if q.waiting == nil {
			q.waiting = map[string][]proto.Sample{}
		}
		q.waiting[id] = append(q.waiting[id], sample)
		if t.samples%unthinnedSamples == 0 {
			q.toThin = append(q.toThin, id)
		}
		t.samples++
	}
}

// FlushSamples stores the samples that have been taken, and drops what it cannot store.
func (r *Recorder) FlushSamples() {
	q := &r.samples
	q.writing.Lock()
	defer q.writing.Unlock()
	q.mu.Lock()
	waiting, toThin := q.waiting, q.toThin
	q.waiting, q.toThin = nil, nil
	failing := q.err != nil
	q.mu.Unlock()
	if len(waiting) == 0 && (!failing || r.archive.Failure() != nil) {
		return
	}
	err := r.db.AddSamples(context.Background(), waiting)
	for _, id := range toThin {
		err = cmp.Or(err, r.db.ThinSamples(context.Background(), id, unthinnedSamples))
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.err = err
}

func (r *Recorder) sampleIfDue(t *tracked, now time.Time) {
	age := idleIntervals * r.config.SampleInterval
	if t.meter.closeSamplesLeft.Load() > 0 {
		age = r.config.SampleInterval / 2
	}
	r.queueSamples(t, t.meter.read(now, age))
}

// sampleNow takes a sample for a reader, unless the latest is very recent.
func (r *Recorder) sampleNow(t *tracked) {
	r.queueSamples(t, t.meter.read(time.Now(), r.config.SampleInterval/4))
}

// Probed takes the figures that only an agent has.
func (r *Recorder) Probed(box sandbox.Identity, health *proto.AgentHealth, diskUsed int64) {
	t := r.find(box.ID)
	status, err := r.sandboxes.Status(box.ID)
	if t != nil && err == nil {
		r.queueSamples(t, t.meter.probed(time.Now(), &health.Resources, diskOf(&status, health.Resources.Disks, diskUsed)))
	}
}

// Samples returns a sandbox's use over q's period.
func (r *Recorder) Samples(ctx context.Context, id string, q proto.TimelineQuery) ([]proto.Sample, error) {
	r.FlushSamples()
	return r.db.Samples(ctx, id, q)
}

// Top returns the present use of each running sandbox, by name.
func (r *Recorder) Top() []proto.Sample {
	samples := []proto.Sample{}
	for _, t := range r.tracked() {
		r.sampleNow(t)
		if sample := t.meter.current(); t.agent.Context().Err() == nil && !sample.Time.IsZero() {
			sample.Sandbox = t.agent.Name
			samples = append(samples, sample)
		}
	}
	slices.SortFunc(samples, func(a, b proto.Sample) int { return cmp.Compare(a.Sandbox, b.Sandbox) })
	return slices.CompactFunc(samples, func(a, b proto.Sample) bool { return a.Sandbox == b.Sandbox })
}
