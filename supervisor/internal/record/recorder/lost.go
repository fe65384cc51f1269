package recorder

import (
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

// CommandLost logs and counts the result of a command whose agent could not.
func (r *Recorder) CommandLost(box sandbox.Identity, call proto.Call, result *proto.Result) {
	r.metrics.countCommand(result)
	record := &proto.LogRecord{
		Time: time.Now(), Level: proto.LevelError, Log: proto.LogCommand, Sandbox: box.Name, RunID: box.RunID,
		RequestID: call.RequestID, CommandID: call.CommandID, Command: call.Summary, Message: result.Message, Result: result, Duration: result.Duration,
	}
	spec, _ := r.sandboxes.Spec(box.ID) // A sandbox that is forgotten has no environment.
	r.mask(box.ID, spec.Env, new(history.LogMask), record)
	_ = r.archive.Append(box.ID, record) // The archive reports its failures as a problem.
	if r.find(box.ID) == nil {
		r.archive.CloseFiles(box.ID)
	}
}
