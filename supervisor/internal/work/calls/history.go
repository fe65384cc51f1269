package calls

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/internal/secret"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var callKinds = []proto.CallKind{
	proto.CallLifecycle, proto.CallExec, proto.CallCommand, proto.CallSession, proto.CallFile, proto.CallPort, proto.CallInspect,
}

// Events returns entries of the sandbox's timeline.
func (b *Sandbox) Events(ctx context.Context, q proto.TimelineQuery) ([]proto.Event, error) {
	return do(ctx, b, request{route: proto.RouteEvents}, func(*call) ([]proto.Event, error) { return b.recorder.Events(ctx, b.id.ID, q) })
}

// History returns the calls that match q, oldest first. They are masked unless q asks for secrets.
func (b *Sandbox) History(ctx context.Context, q proto.TimelineQuery) (iter.Seq2[proto.Call, error], error) {
	spec, err := b.checkHistoryQuery(q)
	if err != nil {
		return nil, err
	}
	return b.history.Calls(ctx, b.id.ID, spec.Env, q, false), nil
}

// Export is History with all that a replay needs: the sandbox's settings, and the data of uploads.
func (b *Sandbox) Export(ctx context.Context, q proto.TimelineQuery) (proto.Spec, iter.Seq2[proto.Call, error], error) {
	spec, err := b.checkHistoryQuery(q)
	if err != nil {
		return proto.Spec{}, nil, err
	}
	rows := b.history.Calls(ctx, b.id.ID, spec.Env, q, true)
	if !q.WithSecrets {
		spec.Env = secret.MaskEnv(spec.Env)
	}
	return spec, rows, nil
}

// Revisions returns the images, limits and network rules that the sandbox has had, oldest first.
func (b *Sandbox) Revisions() ([]proto.Revision, error) { return b.sandboxes.Revisions(b.id.ID) }

// HasImage reports whether the engine is known to have an image without pulling it.
func (c Client) HasImage(ctx context.Context, image string) bool {
	return c.service.sandboxes.HasImage(ctx, image)
}

// checkHistoryQuery also returns the sandbox's settings, with nothing masked.
func (b *Sandbox) checkHistoryQuery(q proto.TimelineQuery) (spec proto.Spec, err error) {
	if err := cmp.Or(b.err, query.CheckPeriod(q.Since, q.Until)); err != nil {
		return spec, err
	}
	for _, kind := range q.Kinds {
		if !slices.Contains(callKinds, proto.CallKind(kind)) {
			return spec, proto.CodeInvalidRequest.Errorf("there is no kind of call %.40q", kind).WithHint("use one of %v", callKinds)
		}
	}
	if q.Follow {
		return spec, proto.CodeInvalidRequest.Errorf("cannot follow a history").WithHint("ask again with after=SEQ, or follow the sandbox's events")
	}
	if q.WithSecrets {
		if err := b.caller.needFullAccess("show environment values"); err != nil {
			return spec, err
		}
	}
	return b.sandboxes.Spec(b.id.ID)
}
