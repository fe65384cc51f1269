package sim

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

// maxTrace bounds the lines of a trace. The oldest go first.
const maxTrace = 20_000

// A trace is what happened in a world, which a failure prints: faults, users' calls, changes on the engine, and the supervisors' logs.
type trace struct {
	mu    sync.Mutex
	lines []string
}

func (t *trace) add(format string, args ...any) {
	line := time.Now().UTC().Format("15:04:05.000 ") + fmt.Sprintf(format, args...) + "\n"
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines = append(t.lines[max(len(t.lines)-maxTrace, 0):], line)
}

func (t *trace) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.Join(t.lines, "")
}

// A logWriter puts a supervisor's log in the trace, until it crashes.
type logWriter struct {
	trace   *trace
	process *fake.Process
}

func (l logWriter) Write(line []byte) (int, error) {
	if !l.process.Crashed() {
		l.trace.add("    %s", strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

// briefly drops the attributes that a trace has no use for.
func briefly(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.TimeKey || attr.Key == "run_id" || attr.Key == "sandbox_id" {
		return slog.Attr{}
	}
	return attr
}
