package recorder

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Collect stores the latest log lines and samples of a sandbox. It returns the present sample, which is zero if its agent is not up.
func (r *Recorder) Collect(ctx context.Context, id string) proto.Sample {
	r.catchUp(ctx, id)
	defer r.FlushSamples()
	live := r.find(id)
	if live == nil {
		return proto.Sample{}
	}
	r.sampleNow(live)
	return live.meter.current()
}

// UnstoredEvents returns a sandbox's events that wait for free space on the disk.
func (r *Recorder) UnstoredEvents(id string) []proto.Event { return r.timeline.unstored(id) }
