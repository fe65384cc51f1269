package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// revisionAt returns the settings in force at a time. Before the first revision it returns that one, and nil if there is none.
func (p *plan) revisionAt(at time.Time) *proto.Revision {
	for i := len(p.revisions) - 1; i >= 0; i-- {
		if i == 0 || !p.revisions[i].At.After(at) {
			return &p.revisions[i]
		}
	}
	return nil
}

// startFrom gives the fresh sandbox the settings that the original had at its first step.
func (p *plan) startFrom(rows []proto.Call) {
	var first time.Time
	if i := slices.IndexFunc(rows, func(c proto.Call) bool { return matters(&c) }); i >= 0 {
		first = rows[i].Time
	}
	if p.start = p.revisionAt(first); p.start == nil {
		p.warn("this history does not say which image and limits held at each step, so the replay has the latest, and the image by its name")
		return
	}
	p.spec.Image, p.spec.From, p.spec.Limits, p.spec.Allow = p.start.Image, p.start.From, p.start.Limits, p.start.Allow
	known := p.revisions[0].At
	if slices.ContainsFunc(rows, func(c proto.Call) bool { return c.Result != nil && c.Time.Add(c.Duration.Duration()).Before(known) }) {
		p.warn("this history says which image and limits held only from %s on, so earlier steps get those too", known.Format(time.RFC3339))
	}
	for i, now := range p.revisions[1:] {
		if was := p.revisions[i]; was.Operation == now.Operation && was.ImageDigest != now.ImageDigest {
			p.warn("the original restarted on another image of the same name, %s, and the replay does not", now.ImageDigest)
		}
	}
}

// settingsAction repeats an update, a rebuild or a reset.
func (p *plan) settingsAction(s *step) (action, error) {
	call := s.call
	if call.Error != nil && call.State != proto.CallLost {
		return nil, fmt.Errorf("it failed at the time (%w), and changed nothing", call.Error.Code)
	}
	if p.start == nil || call.Time.Before(p.start.At) && p.start.Operation != "" {
		return nil, errors.New("the replay starts with the image and limits that came after it")
	}
	if call.Route == proto.RouteUpdate.Name {
		req, err := requestOf[proto.UpdateRequest](call)
		if err == nil && req.Limits == (proto.Limits{}) {
			err = errors.New("labels change nothing in a sandbox")
		}
		return func(ctx context.Context, box *calls.Sandbox) error {
			return only(box.Update(ctx, proto.UpdateRequest{Limits: req.Limits}, proto.OperationQuery{}))
		}, err
	}
	made := p.revisionMadeBy(call)
	if made == nil {
		return nil, errors.New("the record does not show that it took effect")
	}
	s.replaces = new(*made)
	if call.Route == proto.RouteReset.Name {
		return func(ctx context.Context, box *calls.Sandbox) error {
			return only(box.Reset(ctx, proto.ResetRequest{Snapshot: made.From}, proto.OperationQuery{}))
		}, nil
	}
	req, err := requestOf[proto.RebuildRequest](call)
	return func(ctx context.Context, box *calls.Sandbox) error {
		if req.Image, req.Limits = s.replaces.Image, made.Limits; made.From != "" {
			req.Image = "" // It stays on its snapshot.
		}
		return only(box.Rebuild(ctx, req, proto.OperationQuery{}))
	}, err
}

// revisionMadeBy returns the first revision of the container that a rebuild or a reset made, or nil.
func (p *plan) revisionMadeBy(call *proto.Call) *proto.Revision {
	before := p.revisionAt(call.Time)
	for i, r := range p.revisions {
		// The reply names the operation. A call whose caller or supervisor left early has none.
		if r.Operation != "" && strings.Contains(call.Response, r.Operation) || call.Response == "" && r.At.After(call.Time) && r.Operation != before.Operation {
			return &p.revisions[i]
		}
	}
	return nil
}

// pinImages replaces the name of each image, which may have moved since, with one that means exactly that image.
func (p *plan) pinImages(ctx context.Context, c calls.Client) {
	pin := func(r *proto.Revision) string {
		switch {
		case r.From != "":
			return r.Image
		case r.ImageID != "" && c.HasImage(ctx, r.ImageID):
			return r.ImageID
		case r.ImageDigest != "":
			return r.ImageDigest
		}
		p.warn("the exact image %s is not on this host, and no registry is known to have it: the replay uses what is named %s now, which may differ",
			cmp.Or(r.ImageID, "of the original"), r.Image)
		return r.Image
	}
	if p.start != nil {
		if p.spec.Image = pin(p.start); p.spec.Pull == proto.PullAlways {
			p.spec.Pull = proto.PullMissing // An id cannot be pulled.
		}
	}
	if p.spec.From != "" {
		p.spec.Image = ""
	}
	for _, s := range p.steps {
		if s.replaces != nil {
			s.replaces.Image = pin(s.replaces)
		}
	}
}

// restoreLimits applies the limits that held at a step, where no replayed call has: they
// were changed from outside, or by a call that is not in the history.
func (r *runner) restoreLimits(ctx context.Context, s *step) error {
	if s.limits == nil || *s.limits == r.limits {
		return nil
	}
	r.limits = *s.limits
	status, err := r.box.Status(ctx)
	if err != nil || status.Spec.Limits == r.limits {
		return err
	}
	return only(r.box.Update(ctx, proto.UpdateRequest{Limits: r.limits}, proto.OperationQuery{}))
}
