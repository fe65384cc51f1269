package replay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// neverArrived holds the errors of a call that cannot have changed anything.
var neverArrived = []proto.Code{
	proto.CodeSandboxNotRunning, proto.CodeSandboxPaused, proto.CodeSandboxMissing, proto.CodeEngineUnreachable,
	proto.CodeBusy, proto.CodeSuperseded, proto.CodeAgentStopping, proto.CodeUnsupported,
}

var errTyped = errors.New("what is typed at a terminal is not recorded")

// stepFor turns a call into a step, which says why if it cannot be replayed.
func (p *plan) stepFor(call *proto.Call) *step {
	s := &step{call: call, report: proto.ReplayStep{Seq: call.Seq, Summary: cmp.Or(call.Summary, string(call.Route)), Verdict: proto.VerdictPlanned}}
	var err error
	switch call.Route {
	case proto.RouteExec.Name, proto.RouteExecStream.Name, proto.RouteDetach.Name:
		s.command, err = p.commandOf(call)
	case proto.RouteUpdate.Name, proto.RouteRebuild.Name, proto.RouteReset.Name:
		s.act, err = p.settingsAction(s)
	default:
		s.act, err = p.actionOf(call)
	}
	if revision := p.revisionAt(call.Time); revision != nil && call.Kind != proto.CallLifecycle {
		s.limits = &revision.Limits
	}
	if call.Masked {
		err = errors.New("the export masks a secret in it: export it with --with-secrets")
	}
	if call.Error != nil && call.State != proto.CallLost && (call.Kind == proto.CallExec || slices.Contains(neverArrived, call.Error.Code)) {
		err = fmt.Errorf("it was refused at the time (%w)", call.Error.Code)
	}
	if err != nil {
		return &step{call: call, report: proto.ReplayStep{Seq: call.Seq, Summary: s.report.Summary, Verdict: proto.VerdictSkipped, Detail: err.Error()}}
	}
	if s.command != nil {
		s.report.Summary = human.CommandText(s.command) // The summary in an edited export may not match its request.
	}
	if s.command != nil && (call.Result == nil || call.Result.Outcome != proto.OutcomeNotStarted) {
		p.started[s.command.ID] = call.Seq
	}
	return s
}

func (p *plan) commandOf(call *proto.Call) (*proto.ExecRequest, error) {
	req, err := requestOf[proto.ExecRequest](call)
	if err != nil {
		return nil, err
	}
	if req.NoRecord {
		return nil, errors.New("it was run with --no-record")
	}
	if first, repeated := p.started[req.ID]; repeated {
		return nil, fmt.Errorf("it repeats step %d, and ran nothing", first)
	}
	req.ID, req.Env = cmp.Or(req.ID, fmt.Sprintf("replayed-%d", call.Seq)), p.unmasked(req.Env)
	if req.Terminal != nil && slices.ContainsFunc(p.inputs[req.ID], func(sent *proto.Upload) bool { return sent != nil && sent.Size > 0 && !sent.Kept }) {
		return nil, errTyped
	}
	// Input that was streamed is given at once, and then ends, unless later calls send more.
	if call.Route == proto.RouteExecStream.Name && len(p.inputs[req.ID]) == 0 && (call.Upload != nil || req.Terminal == nil) {
		req.OpenStdin = false
	}
	if call.Upload == nil {
		return &req, nil
	}
	if req.Terminal != nil {
		return nil, errTyped
	}
	stdin, err := dataOf(call)
	req.Stdin, req.Encoding = base64.StdEncoding.EncodeToString(stdin), proto.EncodingBase64
	return &req, err
}

func (p *plan) actionOf(call *proto.Call) (action, error) {
	switch call.Route {
	case proto.RouteInput.Name, proto.RouteSignal.Name, proto.RouteKill.Name, proto.RouteResize.Name:
		if _, replayed := p.started[call.CommandID]; !replayed && call.CommandID != proto.MainCommandID {
			return nil, errors.New("the command that it was meant for is not replayed")
		}
		return commandAction(call)
	case proto.RouteCreateSession.Name:
		req, err := requestOf[proto.SessionRequest](call)
		req.Env = p.unmasked(req.Env)
		return func(ctx context.Context, box *calls.Sandbox) error { return only(box.CreateSession(ctx, req)) }, err
	case proto.RouteInterruptSession.Name:
		name := path.Base(path.Dir(call.Path))
		return func(ctx context.Context, box *calls.Sandbox) error { return only(box.InterruptSession(ctx, name)) }, nil
	case proto.RouteCloseSession.Name:
		return func(ctx context.Context, box *calls.Sandbox) error {
			return box.CloseSession(ctx, path.Base(call.Path))
		}, nil
	case proto.RouteWriteFile.Name, proto.RouteUpload.Name, proto.RouteRemoveFile.Name, proto.RouteMakeDirectory.Name, proto.RouteMoveFile.Name, proto.RouteSetAttributes.Name:
		return fileAction(call)
	case proto.RouteRestore.Name:
		q, queryErr := queryOf[proto.RestoreQuery](call)
		data, err := dataOf(call)
		return func(ctx context.Context, box *calls.Sandbox) error { return box.Restore(ctx, q, bytes.NewReader(data)) }, cmp.Or(queryErr, err)
	case proto.RouteSetNetwork.Name:
		req, err := requestOf[proto.NetworkRequest](call)
		return func(ctx context.Context, box *calls.Sandbox) error { return only(box.SetNetwork(ctx, req)) }, err
	case proto.RouteStart.Name:
		return func(ctx context.Context, box *calls.Sandbox) error {
			return only(box.Start(ctx, proto.OperationQuery{}))
		}, nil
	case proto.RouteStop.Name:
		return func(ctx context.Context, box *calls.Sandbox) error {
			return only(box.Stop(ctx, proto.OperationQuery{}))
		}, nil
	case proto.RoutePause.Name:
		return nil, errors.New("a pause changes nothing in a sandbox")
	case proto.RoutePort.Name:
		return nil, errors.New("what passes through a port is not recorded")
	case proto.RouteAttach.Name:
		return nil, errors.New("input sent while attached is not recorded")
	}
	return nil, fmt.Errorf("this release does not know the route %.64q", call.Route)
}

func commandAction(call *proto.Call) (action, error) {
	id := call.CommandID
	switch call.Route {
	case proto.RouteSignal.Name:
		req, err := requestOf[proto.SignalRequest](call)
		return func(ctx context.Context, box *calls.Sandbox) error { return only(box.Signal(ctx, id, req)) }, err
	case proto.RouteResize.Name:
		size, err := requestOf[proto.WindowSize](call)
		return func(ctx context.Context, box *calls.Sandbox) error { return box.Resize(ctx, id, size) }, err
	case proto.RouteKill.Name:
		req, err := requestOf[proto.KillRequest](call)
		return func(ctx context.Context, box *calls.Sandbox) error { return only(box.Kill(ctx, id, req)) }, err
	}
	req, err := requestOf[proto.InputRequest](call)
	if err != nil {
		return nil, err
	}
	data, err := dataOf(call)
	req.Data, req.Encoding = base64.StdEncoding.EncodeToString(data), proto.EncodingBase64
	return func(ctx context.Context, box *calls.Sandbox) error { return box.SendInput(ctx, id, req) }, err
}

func fileAction(call *proto.Call) (action, error) {
	q, err := queryOf[proto.FileQuery](call)
	if err != nil {
		return nil, err
	}
	switch call.Route {
	case proto.RouteRemoveFile.Name:
		return func(ctx context.Context, box *calls.Sandbox) error { return box.RemoveFile(ctx, q) }, nil
	case proto.RouteMakeDirectory.Name:
		return func(ctx context.Context, box *calls.Sandbox) error { return only(box.MakeDirectory(ctx, q)) }, nil
	case proto.RouteMoveFile.Name:
		return func(ctx context.Context, box *calls.Sandbox) error { return only(box.MoveFile(ctx, q)) }, nil
	case proto.RouteSetAttributes.Name:
		req, err := requestOf[proto.AttributesRequest](call)
		return func(ctx context.Context, box *calls.Sandbox) error { return only(box.SetAttributes(ctx, q, req)) }, err
	}
	data, err := dataOf(call)
	if call.Route == proto.RouteUpload.Name {
		return func(ctx context.Context, box *calls.Sandbox) error { return box.Upload(ctx, q, bytes.NewReader(data)) }, err
	}
	return func(ctx context.Context, box *calls.Sandbox) error {
		return only(box.WriteFile(ctx, q, bytes.NewReader(data)))
	}, err
}

func queryOf[Q any](call *proto.Call) (q Q, err error) {
	target, err := url.ParseRequestURI(call.Path)
	if err != nil {
		return q, errors.New("its path cannot be read")
	}
	return query.Decode[Q](target.RawQuery)
}

func requestOf[T any](call *proto.Call) (req T, err error) {
	if len(call.Request) == 0 {
		return req, errors.New("its request was too large to keep")
	}
	if err := json.Unmarshal(call.Request, &req); err != nil {
		return req, fmt.Errorf("its request cannot be read: %w", err)
	}
	return req, nil
}

func dataOf(call *proto.Call) ([]byte, error) {
	switch upload := call.Upload; {
	case upload == nil || !upload.Kept && call.Error != nil:
		return nil, errors.New("it did not succeed at the time, so what it sent was not kept")
	case !upload.Kept:
		return nil, fmt.Errorf("the %s that it sent were too much to keep", human.Size(upload.Size))
	case int64(len(upload.Data)) != upload.Size:
		return nil, errors.New("the export lacks what it sent")
	default:
		return upload.Data, nil
	}
}

func only[T any](_ T, err error) error { return err }
