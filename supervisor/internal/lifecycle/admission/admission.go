// Package admission keeps the sum of the running sandboxes' limits within a budget, by making
// creates wait in the order in which they came.
//
// It counts limits and not use. A burst of new sandboxes uses almost nothing until their
// commands begin, so a check of the host's free memory would let all of them in.
package admission

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Share is an amount of a host. In a budget, zero means that the resource is not counted.
type Share struct{ Memory, PIDs int64 }

// ShareOf returns what a sandbox with these limits may use.
func ShareOf(limits proto.Limits) Share { return Share{limits.Memory, limits.PIDs} }

// shortage says why need does not fit beside used, or is empty.
func (budget Share) shortage(used, need Share) string {
	switch {
	case budget.Memory > 0 && used.Memory+need.Memory > budget.Memory:
		return fmt.Sprintf("it needs %s of memory, and other sandboxes hold %s of the %s that the host admits",
			human.Size(need.Memory), human.Size(used.Memory), human.Size(budget.Memory))
	case budget.PIDs > 0 && used.PIDs+need.PIDs > budget.PIDs:
		return fmt.Sprintf("it needs %d PIDs, and other sandboxes hold %d of the %d that the host admits", need.PIDs, used.PIDs, budget.PIDs)
	}
	return ""
}

// Refuse returns an error for a sandbox that would not fit even on an empty host, or that has no limit to count.
func (budget Share) Refuse(name string, need Share) error {
	switch {
	case budget.Memory > 0 && (need.Memory == 0 || need.Memory > budget.Memory):
		return proto.CodeInvalidRequest.Errorf("cannot create %s: it needs a memory limit of at most the %s that the host admits", name, human.Size(budget.Memory)).
			WithHint("give a lower --memory, or raise memory under [admission] in the supervisor's settings")
	case budget.PIDs > 0 && (need.PIDs == 0 || need.PIDs > budget.PIDs):
		return proto.CodeInvalidRequest.Errorf("cannot create %s: it needs a PID limit of at most the %d that the host admits", name, budget.PIDs).
			WithHint("give a lower --pids, or change pids under [admission] in the supervisor's settings")
	}
	return nil
}

// RefuseGroup returns an error if count sandboxes could never run together. Their creates would hold up all later ones until the deadline.
func (budget Share) RefuseGroup(verb string, count int, each Share) error {
	const advice = "ask for fewer or smaller sandboxes, or raise the budget under [admission] in the supervisor's settings"
	switch memory, pids := int64(count)*each.Memory, int64(count)*each.PIDs; {
	case budget.Memory > 0 && memory > budget.Memory:
		return proto.CodeInvalidRequest.Errorf("cannot %s: %d sandboxes need %s of memory, and the host admits %s", verb, count, human.Size(memory), human.Size(budget.Memory)).WithHint(advice)
	case budget.PIDs > 0 && pids > budget.PIDs:
		return proto.CodeInvalidRequest.Errorf("cannot %s: %d sandboxes need %d PIDs, and the host admits %d", verb, count, pids, budget.PIDs).WithHint(advice)
	}
	return nil
}

// A Queue holds the shares that sandboxes have, and the creates that wait for one. Sandboxes are known by id.
type Queue struct {
	budget Share

	mu   sync.Mutex
	held map[string]Share
	used Share
	// waiting is in the order of creation, and is bounded by the queue of operations.
	waiting []waiter
}

type waiter struct {
	id        string
	createdAt time.Time
	need      Share
	wake      func()
}

// NewQueue returns a queue that admits everything at once if the budget is zero.
func NewQueue(budget Share) *Queue { return &Queue{budget: budget, held: map[string]Share{}} }

// Join adds a create. wake is called when its turn may have come, and must not block.
func (q *Queue) Join(id string, createdAt time.Time, need Share, wake func()) {
	if q.budget == (Share{}) {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	at := len(q.waiting)
	for at > 0 && q.waiting[at-1].createdAt.After(createdAt) {
		at--
	}
	q.waiting = slices.Insert(q.waiting, at, waiter{id, createdAt, need, wake})
}

// Admit gives a create its share if it is the first and fits. Otherwise it says why the create must wait.
func (q *Queue) Admit(id string) (why string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, admitted := q.held[id]; admitted || len(q.waiting) == 0 {
		return ""
	}
	first := q.waiting[0]
	if first.id != id {
		return "earlier creates are waiting for the host to admit them"
	}
	if why = q.budget.shortage(q.used, first.need); why == "" {
		q.hold(id, first.need)
	}
	return why
}

// Hold sets the share of a sandbox, whether or not it fits, and ends its wait. A zero share forgets the sandbox.
func (q *Queue) Hold(id string, share Share) {
	if q.budget == (Share{}) {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if before, known := q.held[id]; !known || before != share {
		q.hold(id, share)
	}
}

func (q *Queue) hold(id string, share Share) {
	before := q.held[id]
	q.used = Share{q.used.Memory - before.Memory + share.Memory, q.used.PIDs - before.PIDs + share.PIDs}
	if q.held[id] = share; share == (Share{}) {
		delete(q.held, id)
	}
	if q.waiting = slices.DeleteFunc(q.waiting, func(w waiter) bool { return w.id == id }); len(q.waiting) > 0 {
		q.waiting[0].wake()
	}
}
