package recorder

import (
	"maps"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/sandbox"
)

const (
	// notableWrite is how much a command must have written for the disk to be sampled at its end.
	notableWrite = 8 << 20
	// shortestSecret keeps values such as 1 and true, which are in all output by chance, from being masked.
	shortestSecret = 8
)

// intake returns what is done with each of an agent's records before it is stored.
func (r *Recorder) intake(box sandbox.Identity) func(*proto.LogRecord) {
	spec, _ := r.sandboxes.Spec(box.ID) // a sandbox that is forgotten has nothing to hide
	mask := maskOf(spec.Env)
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

// maskOf hides a sandbox's own environment values. The agent hides those of a request,
// but cannot tell these from the image's.
func maskOf(env map[string]string) func(string) string {
	secrets := slices.DeleteFunc(slices.Collect(maps.Values(env)), func(value string) bool { return len(value) < shortestSecret })
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	return func(text string) string {
		for _, secret := range secrets {
			text = strings.ReplaceAll(text, secret, proto.Masked)
		}
		return text
	}
}
