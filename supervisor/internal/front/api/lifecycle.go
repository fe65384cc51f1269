package api

import (
	"bytes"
	"context"
	"net/http"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

func (s *Server) lifecycleRoutes() map[proto.Route]handler {
	return map[proto.Route]handler{
		proto.RouteSupervisorHealth: s.health,
		proto.RouteDoctor:           func(x *exchange) error { return x.reply(http.StatusOK, s.Doctor(x.ctx(), s.recordingProblems())) },
		proto.RouteSandboxes:        s.list,
		proto.RouteSandbox:          s.status,
		proto.RouteOperation:        s.operation,
		proto.RouteCreate:           s.create,
		proto.RouteStart:            s.change(proto.OpStart),
		proto.RouteStop:             s.change(proto.OpStop),
		proto.RoutePause:            s.change(proto.OpPause),
		proto.RouteDelete:           s.change(proto.OpDelete),
		proto.RouteRebuild:          s.rebuild,
		proto.RouteExtend:           s.extend,
		proto.RouteCommit:           s.commit,
		proto.RouteBackup:           s.backup,
		proto.RouteRestore:          s.restore,
		proto.RouteUnsaved:          s.unsaved,
	}
}

// recordingProblems says what keeps the record from being whole.
func (s *Server) recordingProblems() []string {
	return slices.DeleteFunc(append([]string{s.History.Problem()}, s.Recorder.Problems()...), func(problem string) bool { return problem == "" })
}

func (s *Server) health(x *exchange) error {
	health := proto.SupervisorHealth{
		Health: proto.Healthy, Problems: s.recordingProblems(), Version: version.String(), Driver: s.Driver, Namespace: s.Namespace,
	}
	for _, err := range []error{s.Sandboxes.EngineError(), s.Sandboxes.Alive()} {
		if err != nil {
			health.Problems = append(health.Problems, err.Error())
		}
	}
	if len(health.Problems) > 0 {
		health.Health = proto.Degraded
	}
	return x.reply(http.StatusOK, health)
}

func (s *Server) list(x *exchange) error {
	q, err := queryOf[proto.SandboxQuery](x)
	if err != nil {
		return err
	}
	boxes, problems := append([]proto.Sandbox{}, s.Sandboxes.List(q)...), s.recordingProblems()
	for i := range boxes {
		boxes[i].Warnings = slices.Concat(boxes[i].Warnings, problems)
	}
	return x.reply(http.StatusOK, boxes)
}

func (s *Server) status(x *exchange) error {
	box, err := s.Sandboxes.Status(x.box.ID)
	if err != nil {
		return err
	}
	box.Warnings = slices.Concat(box.Warnings, s.recordingProblems())
	return x.reply(http.StatusOK, box)
}

func (s *Server) operation(x *exchange) error {
	q, err := queryOf[proto.WaitQuery](x)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(x.ctx(), q.Wait.Duration())
	defer cancel()
	op, err := s.Sandboxes.Operation(ctx, x.r.PathValue("id"))
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, op)
}

// operate begins an operation and, unless told not to, waits for it.
func (s *Server) operate(x *exchange, begin func(sandbox.Caller) (proto.Operation, error)) error {
	q, err := queryOf[proto.OperationQuery](x)
	if err != nil {
		return err
	}
	op, err := begin(sandbox.Caller{RequestID: x.requestID, Who: x.caller.name})
	if err != nil {
		return err
	}
	if q.NoWait {
		entry := x.entry
		err := x.reply(http.StatusAccepted, op)
		if entry != nil {
			s.active.carryOn(func(ctx context.Context) { s.recordOutcome(ctx, entry, op.ID) })
		}
		return err
	}
	switch op, err = s.Sandboxes.Operation(x.ctx(), op.ID); {
	case err != nil:
		return err
	case op.Error != nil:
		return op.Error
	case !op.State.Ended():
		return proto.ErrorOf(x.interrupted(x.ctx().Err())).WithHint("the operation goes on: see `bulkhead operation %s`", op.ID)
	}
	return x.reply(http.StatusOK, op)
}

// recordOutcome has history show a call that was only accepted as if its caller had waited.
// If the supervisor stops first, it stays accepted.
func (s *Server) recordOutcome(ctx context.Context, entry *history.Entry, operationID string) {
	switch op, err := s.Sandboxes.Operation(ctx, operationID); {
	case err != nil || !op.State.Ended():
	case op.Error != nil:
		entry.Refuse(op.Error)
	default:
		response, _ := encode(op) // it holds only strings, numbers and the present time
		entry.Answer(http.StatusOK, bytes.TrimSpace(response))
	}
}

// create is the one call that is recorded after it has begun, since until then there is no history to hold it.
func (s *Server) create(x *exchange) error {
	spec, err := bodyOf[proto.Spec](x)
	if err != nil {
		return err
	}
	return s.operate(x, func(by sandbox.Caller) (proto.Operation, error) {
		op, err := s.Sandboxes.Create(x.ctx(), by, spec)
		if err != nil {
			return op, err
		}
		// A create that has already failed may have left nothing to identify.
		if box, gone := s.Sandboxes.Identify(op.SandboxID); gone == nil {
			x.box = box
			s.record(x, x.describe(spec, box.Name, "from", spec.Image))
		}
		return op, nil
	})
}

func (s *Server) change(kind proto.OperationKind) handler {
	return func(x *exchange) error {
		return s.operate(x, func(by sandbox.Caller) (proto.Operation, error) {
			s.record(x, x.describe(nil))
			return s.Sandboxes.Change(x.ctx(), by, x.box.ID, kind)
		})
	}
}

func (s *Server) rebuild(x *exchange) error {
	req, err := bodyOf[proto.RebuildRequest](x)
	if err != nil {
		return err
	}
	return s.operate(x, func(by sandbox.Caller) (proto.Operation, error) {
		s.record(x, x.describe(req, req.Image))
		return s.Sandboxes.Rebuild(x.ctx(), by, x.box.ID, req)
	})
}

func (s *Server) extend(x *exchange) error {
	req, err := bodyOf[proto.ExtendRequest](x)
	if err != nil {
		return err
	}
	s.record(x, x.describe(req, "by", human.Duration(req.By.Duration())))
	box, err := s.Sandboxes.Extend(x.ctx(), x.box.ID, req)
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, box)
}

func (s *Server) commit(x *exchange) error {
	req, err := bodyOf[proto.CommitRequest](x)
	if err != nil {
		return err
	}
	s.record(x, x.describe(req, "as", req.Image))
	image, err := s.Sandboxes.Commit(x.ctx(), x.box.ID, req)
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, image)
}

func (s *Server) backup(x *exchange) error {
	s.record(x, x.describe(nil))
	archive, err := s.Sandboxes.Backup(x.ctx(), x.box.ID)
	if err != nil {
		return err
	}
	defer archive.Close()
	for _, warning := range archive.Warnings {
		x.w.Header().Add(proto.HeaderWarning, warning)
	}
	return x.replyStream(proto.MediaTar, archive)
}

func (s *Server) restore(x *exchange) error {
	s.record(x, x.describe(nil))
	q, err := queryOf[proto.RestoreQuery](x)
	if err != nil {
		return err
	}
	archive := s.uploadOf(x)
	err = s.Sandboxes.Restore(x.ctx(), x.box.ID, archive, q)
	if archive.done(err); err != nil {
		return err
	}
	return x.replyEmpty()
}

func (s *Server) unsaved(x *exchange) error {
	q, err := queryOf[proto.UnsavedQuery](x)
	if err != nil {
		return err
	}
	unsaved, err := s.Sandboxes.Unsaved(x.ctx(), x.box.ID, q)
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, unsaved)
}
