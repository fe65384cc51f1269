package recorder

import (
	"context"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/logs"
)

// Logs lists a sandbox's logs.
func (r *Recorder) Logs(ctx context.Context, id string) []proto.LogInfo {
	r.catchUp(ctx, id)
	r.catchUpConsole(ctx, id)
	return r.archive.List(id)
}

// Search searches the logs of one sandbox, or of [logs.Everyone].
func (r *Recorder) Search(ctx context.Context, id string, q *logs.Query, sink logs.Sink) error {
	const consoleInterval = 2 * time.Second
	r.catchUp(ctx, id)
	if !q.Reads(proto.LogConsole) {
		return r.archive.Search(ctx, id, q, sink)
	}
	r.catchUpConsole(ctx, id)
	if q.Follow {
		var poller sync.WaitGroup
		defer poller.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		poller.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case <-time.After(consoleInterval):
					r.catchUpConsole(ctx, id)
				}
			}
		})
	}
	return r.archive.Search(ctx, id, q, sink)
}
