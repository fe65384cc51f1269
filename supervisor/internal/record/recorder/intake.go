package recorder

import (
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

// notableWrite is how much a command must have written for the disk to be sampled at its end.
const notableWrite = 8 << 20

// intake returns what is done with each of an agent's records before it is stored.
func (r *Recorder) intake(box sandbox.Identity) func(*proto.LogRecord) {
	spec, _ := r.sandboxes.Spec(box.ID) // A sandbox that is forgotten has no environment.
	var mask history.LogMask
	return func(record *proto.LogRecord) {
		r.mask(box.ID, spec.Env, &mask, record)
		if result := record.Result; result != nil {
			r.metrics.countCommand(result)
			if result.Usage.Written >= notableWrite || result.ID == proto.MainCommandID {
				r.sandboxes.ProbeNow(box.ID)
			}
		}
		if event, ok := eventOf(box, record); ok {
			r.addEvent(event, sourceKey(record))
			r.sandboxes.ProbeNow(box.ID)
		}
	}
}

// mask hides what the agent could not: the sandbox's own environment values, which it cannot tell
// from the image's, and those of other requests.
func (r *Recorder) mask(sandboxID string, env map[string]string, mask *history.LogMask, record *proto.LogRecord) {
	if record.Log == proto.LogAccess {
		return // It has only names, which are not masked.
	}
	secrets, _ := r.history.Secrets(sandboxID, env) // While the store cannot be read, the values in memory are masked.
	mask.Apply(secrets, record)
}
