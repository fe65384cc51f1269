package recorder

import (
	"context"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

func (r *Recorder) pullConsole(ctx context.Context, box sandbox.Identity, container string) error {
	return r.archive.TakeConsole(ctx, sourceOf(box), func(after time.Time) ([]proto.LogRecord, error) {
		lines, err := r.engine.Console(ctx, driver.Ref{Sandbox: box.Name, ID: container}, after)
		return consoleRecords(lines), err
	})
}

// consoleRecords starts with a gap if the lines fill all that an engine returns.
func consoleRecords(lines []driver.ConsoleLine) []proto.LogRecord {
	var records []proto.LogRecord
	size := 0
	for _, line := range lines {
		level := proto.LevelInfo
		if line.Stream == proto.Stderr {
			level = proto.LevelWarn
		}
		records = append(records, proto.LogRecord{Time: line.Time, Level: level, Stream: line.Stream, Message: line.Text})
		size += len(line.Text) + 1
	}
	if size < driver.ConsoleLimit-driver.ConsoleLineLimit {
		return records
	}
	gap := proto.LogRecord{Time: lines[0].Time, Level: proto.LevelWarn, Gap: &proto.LogGap{}, Message: "the agent printed more than is read at once, so earlier lines may be missing"}
	return append([]proto.LogRecord{gap}, records...)
}

// catchUpConsole reads a running container's output. An agent prints very little, so that is read
// only on request and when the container ends. The engine then needs no open stream for each sandbox.
func (r *Recorder) catchUpConsole(ctx context.Context, id string) {
	if t := r.find(id); t != nil {
		ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
		defer cancel()
		_ = r.pullConsole(ctx, t.agent.Identity, t.agent.Container) // the next reader asks again
	}
}
