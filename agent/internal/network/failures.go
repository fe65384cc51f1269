package network

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	keptFailures  = 32
	namedFailures = 3
)

// failures are the latest requests that failed. A program sees only a reset or an unknown
// name, so the results of commands say why.
type failures struct {
	mu     sync.Mutex
	latest []failure
}

type failure struct {
	egress.Answer
	at time.Time
}

func (f *failures) add(answer egress.Answer) {
	if answer.Message == "" {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.latest = slices.DeleteFunc(f.latest, func(old failure) bool { return old.Message == answer.Message })
	if len(f.latest) == keptFailures {
		f.latest = slices.Delete(f.latest, 0, 1)
	}
	f.latest = append(f.latest, failure{answer, time.Now()})
}

// FailedSince says what the sandbox could not reach since a time. The verdict is supervisor_away, else denied, if any failure had it.
func (g *Gateway) FailedSince(start time.Time) (message string, verdict proto.NetworkVerdict) {
	f := &g.failures
	f.mu.Lock()
	defer f.mu.Unlock()
	var clauses []string
	for _, failed := range f.latest {
		if failed.at.Before(start) {
			continue
		}
		clauses = append(clauses, failed.Message)
		if failed.Verdict == proto.NetworkSupervisorAway || failed.Verdict == proto.NetworkDenied && verdict == "" {
			verdict = failed.Verdict
		}
	}
	if len(clauses) > namedFailures {
		clauses = append(clauses[:namedFailures], "the network log has more")
	}
	return strings.Join(clauses, "; "), verdict
}
