package pool

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

const (
	// checkInterval is the time between looks at the members. Without any pool, idleInterval is, for those that are adopted.
	checkInterval = time.Second
	idleInterval  = 10 * time.Second
	// settleDelay lets a taken sandbox's first command run before the create of its replacement competes with it.
	settleDelay = 50 * time.Millisecond
)

var refiller = sandbox.Caller{Who: "supervisor"}

// Run keeps the pools filled until ctx ends, and then leaves their members as they are. Call it once.
func (s *Service) Run(ctx context.Context) error {
	var creates sync.WaitGroup
	defer creates.Wait()
	select {
	case <-s.Sandboxes.Ready():
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		discards, chosen, interval := s.decide()
		for _, m := range discards {
			s.discard(ctx, m.Name, m.Why)
		}
		for _, p := range chosen {
			op, err := s.refill(ctx, p)
			if err != nil {
				s.noteCreate(ctx, p, err)
				continue
			}
			creates.Go(func() { s.followRefill(ctx, p, op) })
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		case <-s.wake:
			wait.Sleep(ctx, settleDelay)
		}
	}
	return nil
}

// decide claims the members to discard, and says which pools get a new one and when to look again.
func (s *Service) decide() (discards []sandbox.Member, chosen []*pool, interval time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	members := s.available()
	discards = unwanted(s.pools, members)
	for _, m := range discards {
		s.claimed[m.Name] = true
	}
	if s.Sandboxes.EngineError() == nil {
		busy, workers := s.Sandboxes.Workers()
		chosen, s.yielding = refills(s.pools, members, busy, workers, time.Now())
	}
	for _, p := range chosen {
		p.unrecorded++
	}
	if len(s.pools)+len(members) == 0 {
		return nil, nil, idleInterval
	}
	return discards, chosen, checkInterval
}

// refill queues the create of a member that decide has chosen.
func (s *Service) refill(ctx context.Context, p *pool) (proto.Operation, error) {
	op, err := s.Sandboxes.CreateMember(ctx, refiller, p.newMember(), p.membership())
	s.mu.Lock()
	defer s.mu.Unlock()
	p.unrecorded--
	return op, err
}

// discard queues the delete of a member, and ends the caller's claim on it.
func (s *Service) discard(ctx context.Context, name, why string) {
	defer s.release(name)
	_, err := s.Sandboxes.Discard(context.WithoutCancel(ctx), name, proto.Reason{Code: proto.ReasonDeletedByUser, Message: why})
	if err != nil && !errors.Is(err, proto.CodeSandboxNotFound) && ctx.Err() == nil {
		s.Log.Warn("cannot delete a member of a pool", "name", name, "error", err)
	}
}

func (s *Service) release(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.claimed, name)
}

// followRefill waits for a member's create. A failed wait for health leaves a sandbox, which is then discarded.
func (s *Service) followRefill(ctx context.Context, p *pool, create proto.Operation) {
	err := s.awaitCreate(ctx, create.ID)
	s.noteCreate(ctx, p, err)
	s.mu.Lock()
	left := err != nil && ctx.Err() == nil && !s.claimed[create.Sandbox] && s.Sandboxes.Membership(create.SandboxID).Waiting()
	if left {
		s.claimed[create.Sandbox] = true
	}
	s.mu.Unlock()
	if left {
		s.discard(ctx, create.Sandbox, "its create failed")
	}
}

// awaitCreate returns nil once a create has succeeded.
func (s *Service) awaitCreate(ctx context.Context, operation string) error {
	op, err := s.Sandboxes.Operation(ctx, operation)
	switch {
	case err != nil:
		return err
	case !op.State.Ended():
		return context.Cause(ctx)
	case op.Error != nil:
		return op.Error
	}
	return nil
}

// noteCreate records how the create of a member has ended, unless the wait for that was cut short.
func (s *Service) noteCreate(ctx context.Context, p *pool, err error) {
	if ctx.Err() != nil || errors.Is(err, proto.CodeSuperseded) {
		return
	}
	if err != nil {
		s.Log.Warn("cannot make a member of a pool", "pool", p.Name, "error", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p.backoff = p.after(err, time.Now())
	s.wake.Raise()
}
