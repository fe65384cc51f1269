package pool

import (
	"maps"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

// The wait after a failed create doubles from firstBackoff up to maxBackoff.
const (
	firstBackoff = time.Second
	maxBackoff   = time.Minute
)

// A backoff remembers the creates of one pool that have failed in a row.
type backoff struct {
	failures int
	problem  *proto.Error
	retryAt  time.Time
}

// after returns the backoff once a create has ended with err.
func (b backoff) after(err error, now time.Time) backoff {
	if err == nil {
		return backoff{}
	}
	const enoughDoublings = 16
	return backoff{b.failures + 1, proto.ErrorOf(err), now.Add(min(firstBackoff<<min(b.failures, enoughDoublings), maxBackoff))}
}

func count(members []sandbox.Member, states ...sandbox.MemberState) (n int) {
	for _, m := range members {
		if slices.Contains(states, m.State) {
			n++
		}
	}
	return n
}

// unwanted returns the members to delete, each with its reason in Why. members is as [Service.available] returns it.
func unwanted(pools []*pool, members map[string][]sandbox.Member) (found []sandbox.Member) {
	sizes := map[string]int{}
	for _, p := range pools {
		sizes[p.ID] = p.Size
	}
	for _, id := range slices.Sorted(maps.Keys(members)) {
		size, exists := sizes[id]
		for i, m := range members[id] {
			switch {
			case m.State == sandbox.MemberDeleting || m.State == sandbox.MemberUnknown:
				continue
			case !exists:
				m.Why = "its pool is gone"
			case m.State == sandbox.MemberUnfit:
				m.Why = "it was replaced in its pool: " + m.Why
			case i >= size:
				m.Why = "its pool is full"
			default:
				continue
			}
			found = append(found, m)
		}
	}
	return found
}

// refills returns a pool for each member to create now, and whether other work holds all of them back.
// busy of the manager's workers are bringing sandboxes up.
//
// Refills get a quarter of the workers, one worker while anything else starts, and none once other work has half.
// A pool with nothing under way may go beyond that, up to half, so that one pool's slow pull cannot starve the rest.
func refills(pools []*pool, members map[string][]sandbox.Member, busy, workers int, now time.Time) (chosen []*pool, yielding bool) {
	starting, present, underWay := map[*pool]int{}, map[*pool]int{}, 0
	for _, p := range pools {
		starting[p] = count(members[p.ID], sandbox.MemberStarting)
		present[p] = starting[p] + count(members[p.ID], sandbox.MemberReady, sandbox.MemberUnknown)
		underWay += starting[p]
	}
	half, share := max(workers/2, 1), max(workers/4, 1)
	if others := busy - underWay; others >= half {
		return nil, true
	} else if others > 0 {
		share = 1
	}
	for ; underWay < half; underWay++ {
		var emptiest *pool
		for _, p := range pools {
			due := present[p] < p.Size && !now.Before(p.retryAt)
			allowed := starting[p] == 0 || underWay < share && p.failures == 0
			if due && allowed && (emptiest == nil || present[p]*emptiest.Size < present[emptiest]*p.Size) {
				emptiest = p
			}
		}
		if emptiest == nil {
			break
		}
		chosen = append(chosen, emptiest)
		starting[emptiest]++
		present[emptiest]++
	}
	return chosen, false
}
