package sandbox

import (
	"cmp"
	"context"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/inbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// A MemberState says whether a sandbox that was made for a pool can be taken.
type MemberState int

// Member states, from the best to take to the worst.
const (
	MemberReady    MemberState = iota
	MemberStarting             // Its create has not ended.
	MemberUnknown              // The engine cannot be asked.
	MemberUnfit                // It is no longer as good as a new sandbox.
	MemberDeleting
)

// A Member is a sandbox that was made for a pool. It may have been taken.
type Member struct {
	Identity
	Pool      proto.Membership
	State     MemberState
	CreatedAt time.Time
	// Operation is the id of the create of a starting member, or of the delete of one that is being deleted.
	Operation string
	// Why explains an unfit member.
	Why string
}

// Members returns the sandboxes that wait in a pool, and those that were taken with takeID if that is set.
// It may also return one that another caller has just taken.
func (m *Manager) Members(takeID string) (members []Member) {
	for _, h := range m.groups.in(group{waiting: true}, group{take: takeID}) {
		// The inbox is read first, because an operation leaves it only after the view shows its result.
		first, deletion, v := h.inbox.First(), h.inbox.Deletion(), h.view.Get()
		if v.record.Pool == nil || v.record.IsDeleted() {
			continue
		}
		member := Member{Identity: h.Identity, Pool: *v.record.Pool, CreatedAt: v.record.CreatedAt, Why: v.record.Unfit(v.facts)}
		switch {
		case deletion != nil:
			member.State, member.Operation = MemberDeleting, deletion.Operation().ID
		case first != nil && first.Operation().Kind == proto.OpCreate:
			member.State, member.Operation = MemberStarting, first.Operation().ID
		case member.Why != "":
			member.State = MemberUnfit
		case v.status.State == proto.StateUnknown:
			member.State = MemberUnknown
		}
		members = append(members, member)
	}
	return members
}

// Membership returns nil unless the sandbox was made for a pool.
func (m *Manager) Membership(id string) *proto.Membership {
	h, err := m.find(id)
	if err != nil {
		return nil
	}
	return h.view.Get().record.Pool
}

// CheckMembers refuses a spec as CreateMember would, or a count that the host could never admit. It makes nothing.
func (m *Manager) CheckMembers(ctx context.Context, s proto.Spec, count int) (warnings []string, err error) {
	if _, ok := m.engine.(driver.Updater); !ok {
		return nil, proto.CodeUnsupported.Errorf("cannot keep a pool: the engine cannot mark a sandbox as taken")
	}
	record, release, err := m.prepare(ctx, s)
	if err != nil {
		return nil, err
	}
	defer release()
	warnings, err = m.check(record.Spec)
	return append(warnings, record.Warnings...), cmp.Or(err, m.CheckGroup("keep the pool", count, record.Spec.Limits))
}

// CreateMember is Create for a sandbox that waits in a pool. Until it is taken, no list shows it and it has no deadline.
func (m *Manager) CreateMember(ctx context.Context, by Caller, s proto.Spec, pool proto.Membership) (proto.Operation, error) {
	record, release, err := m.prepare(ctx, s)
	if err != nil {
		return proto.Operation{}, err
	}
	defer release()
	record.Pool = &pool
	return m.create(ctx, by, record)
}

// Take turns a waiting member into an ordinary sandbox. It succeeds only once the store has that,
// also when it is repeated with the same request id.
//
// The engine is told first. After the loss of the store, its mark alone decides whether the sandbox is removed.
func (m *Manager) Take(ctx context.Context, id string, req proto.TakeRequest) error {
	h, err := m.find(id)
	if err != nil {
		return err
	}
	err = h.inbox.Do(ctx, inbox.Task{Verb: "take", Run: func(ctx context.Context, record *plan.Record, facts plan.Facts) error {
		if req.ID != "" && record.Pool.TakeID == req.ID {
			return nil
		}
		taken, settings, err := record.Taken(req, facts)
		updater, ok := m.engine.(driver.Updater)
		if err = cmp.Or(err, spec.CheckLabels(taken.Spec.Labels)); err != nil {
			return err
		}
		ctx, cancel := h.watchdog.WithTimeout(ctx, observeTimeout)
		defer cancel()
		if ok {
			if err := updater.Update(ctx, facts.Current().Ref, settings); err != nil {
				return err
			}
		}
		*record = taken
		h.probes.Activity.Reset()
		return nil
	}})
	if err != nil {
		return err
	}
	if req.ID != "" {
		m.groups.join(h, group{take: req.ID})
	}
	m.groups.leave(h, group{waiting: true})
	return nil
}

// Workers returns how many operations are bringing sandboxes up, and how many may at once.
func (m *Manager) Workers() (busy, total int) { return m.operations.Workers() }
