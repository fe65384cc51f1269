package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

type takeKey struct{ pool, id string }

// Take gives the caller a running sandbox that nobody else gets, and returns its id. If no member is ready,
// it waits for one that is starting, or creates one. Should the caller leave meanwhile, that one stays in the pool.
func (s *Service) Take(ctx context.Context, by sandbox.Caller, ref string, req proto.TakeRequest) (string, error) {
	if err := cmp.Or(spec.CheckLabels(req.Labels), spec.CheckDuration("an orphan timeout", req.OrphanTimeout)); err != nil {
		return "", err
	}
	p, err := s.find(ref)
	if err != nil {
		return "", err
	}
	if req.ID != "" {
		if err := ident.Check("the id of a take", req.ID); err != nil {
			return "", err
		}
		done, err := s.takes.Lock(ctx, takeKey{p.ID, req.ID})
		if err != nil {
			return "", err
		}
		defer done()
		for _, m := range s.Sandboxes.Members(req.ID) {
			if m.Pool.ID == p.ID && m.Pool.TakeID == req.ID && m.State != sandbox.MemberDeleting {
				return m.ID, s.Sandboxes.Take(ctx, m.ID, req)
			}
		}
	}
	defer s.wake.Raise()
	// Each pass uses up a member that was ready, or else is the last.
	for {
		m := s.claim(p)
		id, err := s.takeClaimed(ctx, by, p, m, req)
		if m.State != sandbox.MemberReady || !isUnfit(err) {
			return id, err
		}
	}
}

func isUnfit(err error) bool {
	return errors.Is(err, proto.CodeSandboxNotRunning) || errors.Is(err, proto.CodeSandboxNotFound) || errors.Is(err, proto.CodeSandboxMissing)
}

// claim returns the best member to take. If there is none, it returns a starting one that has only a name yet.
func (s *Service) claim(p *pool) sandbox.Member {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := sandbox.Member{Identity: sandbox.Identity{Name: p.newMember().Name}, State: sandbox.MemberStarting}
	if members := s.available()[p.ID]; len(members) > 0 && members[0].State <= sandbox.MemberStarting {
		m = members[0]
	}
	s.claimed[m.Name] = true
	return m
}

// takeClaimed ends the claim on m, and discards m if it is of no use to the next caller.
func (s *Service) takeClaimed(ctx context.Context, by sandbox.Caller, p *pool, m sandbox.Member, req proto.TakeRequest) (string, error) {
	defer s.release(m.Name)
	if m.State == sandbox.MemberStarting {
		if err := s.awaitMember(ctx, by, p, m); err != nil {
			if ctx.Err() == nil {
				s.discard(ctx, m.Name, "its create failed")
			}
			return "", fmt.Errorf("the pool %s has no sandbox ready: %w", p.Name, err)
		}
	}
	box, err := s.Sandboxes.Identify(m.Name)
	if err == nil {
		err = s.Sandboxes.Take(ctx, box.ID, req)
	}
	if err != nil {
		// A take that could not be stored must not stand, since a restart would give the sandbox away again.
		if isUnfit(err) || !s.Sandboxes.Membership(m.Name).Waiting() {
			s.discard(ctx, m.Name, "it could not be taken: "+err.Error())
		}
		return "", err
	}
	s.Event(proto.Event{
		Type: proto.EventTaken, Time: s.Sandboxes.Membership(box.ID).TakenAt, Sandbox: box.Name, SandboxID: box.ID, RunID: box.RunID,
		Who: by.Who, RequestID: by.RequestID, Message: "taken from the pool " + p.Name,
	})
	return box.ID, nil
}

// awaitMember waits until a starting member runs. It first creates one that has only a name.
func (s *Service) awaitMember(ctx context.Context, by sandbox.Caller, p *pool, m sandbox.Member) error {
	if m.Operation != "" {
		return s.awaitCreate(ctx, m.Operation)
	}
	member := p.Spec
	member.Name = m.Name
	op, err := s.Sandboxes.CreateMember(ctx, by, member, p.membership())
	if err == nil {
		err = s.awaitCreate(ctx, op.ID)
	}
	s.noteCreate(ctx, p, err)
	return err
}
