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
	spec, _ := r.sandboxes.Spec(box.ID) // a sandbox that is forgotten has nothing to hide
	// The agent hides the values of a request, but cannot tell the sandbox's own from the image's.
	mask := history.NewMask(spec.Env).Hide
	return func(record *proto.LogRecord) {
		if record.Stream != "" {
			record.Message = mask(record.Message)
		}
		if result := record.Result; result != nil {
			for _, output := range []*string{&result.Stdout, &result.Stderr, &result.StdoutTail, &result.StderrTail} {
				*output = mask(*output)
			}
			r.metrics.countCommand(result)
			if result.Usage.Written >= notableWrite {
				r.sandboxes.ProbeNow(box.ID)
			}
		}
		if event, ok := eventOf(box, record); ok {
			r.addEvent(event, sourceKey(record))
			r.sandboxes.ProbeNow(box.ID)
		}
	}
}
