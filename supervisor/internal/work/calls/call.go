package calls

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

const (
	maxPath    = 16 << 10
	maxSummary = 1 << 10
)

// Causes for the end of a call's context.
var (
	ErrStopping = proto.CodeUnreachable.Errorf("the supervisor stopped before the call was answered").
			WithHint("sandboxes and their commands go on: ask again when it is back")
	ErrCallerLeft = proto.CodeUnreachable.Errorf("the caller left before the call was answered")
)

// Interrupted replaces err with the reason why ctx ended, if it has.
func Interrupted(ctx context.Context, err error) error {
	cause := context.Cause(ctx)
	coded, hasCode := errors.AsType[*proto.Error](cause)
	switch {
	case cause == nil || errors.Is(err, proto.CodeUnreachable) || hasCode && errors.Is(err, coded.Code):
		return err
	case hasCode:
		return coded
	case errors.Is(cause, context.DeadlineExceeded):
		return proto.CodeDeadline.Errorf("the call was not answered in time: %w", cause)
	}
	return ErrCallerLeft
}

// SuccessStatus is the HTTP status of a route that succeeds with a reply. History records it
// whichever API the call came through.
func SuccessStatus(route proto.RouteName) int {
	switch route {
	case proto.RouteDetach.Name:
		return http.StatusAccepted
	case proto.RouteCreateSession.Name:
		return http.StatusCreated
	case proto.RouteExecStream.Name, proto.RouteAttach.Name, proto.RoutePort.Name:
		return http.StatusSwitchingProtocols
	}
	return http.StatusOK
}

// A request is a call in the terms of the native API, which are also those of history and of agents.
type request struct {
	route proto.Route
	// param is the id, name or number in the route's path.
	param string
	// query is one of proto's queries, and body one of its requests. Either may be nil.
	query, body any
	// about follows the route's name and param in the call's summary.
	about string
	// commandID is set for a call that starts a command or is about one.
	commandID string
	// upload is data that the body carried, and that history keeps apart from it.
	upload *proto.Upload
}

// A call is a request that its caller may make.
type call struct {
	*Sandbox
	request
	requestID, rawQuery string
	// entry is the call's row in history. It is nil until the row is written, and once it has been ended.
	entry *history.Entry
	// private keeps the reply out of history.
	private bool
	// agent is the last one that the call was sent to.
	agent *agentconn.Agent
}

// admit checks the caller's rights, the sandbox and the route's parameter.
func (b *Sandbox) admit(r request) (*call, error) {
	if err := cmp.Or(b.caller.May(r.route), b.err); err != nil {
		return nil, err
	}
	if err := b.refuseWaiting(r.route); err != nil {
		return nil, err
	}
	if strings.Contains(r.route.Path, "{") {
		what := "a command's id"
		if r.route.Kind == proto.CallSession {
			what = "a session's name"
		} else if strings.Contains(r.route.Path, "{watch}") {
			what = "a watch's id"
		}
		if err := ident.Check(what, r.param); err != nil {
			return nil, err
		}
	}
	c := &call{Sandbox: b, request: r, requestID: b.caller.requestID()}
	if r.query != nil {
		c.rawQuery = query.Encode(r.query).Encode()
	}
	return c, nil
}

func (c Caller) requestID() string {
	if c.RequestID == "" {
		return ident.New("req")
	}
	return c.RequestID
}

// begin admits a request and writes it to history. The call must then be ended.
func (b *Sandbox) begin(r request) (*call, error) {
	c, err := b.admit(r)
	if err == nil && r.route.Kind != "" {
		c.entry = b.history.Begin(b.id.ID, c.row())
	}
	return c, err
}

// row is the call as history keeps it.
func (c *call) row() proto.Call {
	path := "/v1"
	if c.route.Scope != proto.ScopeSupervisor {
		path += "/sandboxes/" + url.PathEscape(c.ref)
	}
	if path += c.route.Fill(c.param); c.rawQuery != "" {
		path += "?" + c.rawQuery
	}
	summary := slices.DeleteFunc([]string{strings.ReplaceAll(string(c.route.Name), "_", " "), c.param, c.about}, func(s string) bool { return s == "" })
	return proto.Call{
		RequestID: c.requestID, RunID: c.id.RunID, Caller: c.caller.Name, Kind: c.route.Kind, Route: c.route.Name, CommandID: c.commandID,
		Path: human.Cut(path, maxPath), Summary: human.Cut(strings.Join(summary, " "), maxSummary), Request: encode(c.body), Upload: c.upload,
	}
}

// do makes a call from start to end: rights, the row in history, the work, and its outcome.
func do[T any](ctx context.Context, b *Sandbox, r request, work func(*call) (T, error)) (reply T, err error) {
	c, err := b.begin(r)
	if err != nil {
		return reply, err
	}
	defer c.endAfterPanic()
	if reply, err = work(c); err != nil {
		var none T
		return none, c.fail(ctx, err)
	}
	c.succeed(reply)
	return reply, nil
}

// doWithoutReply is do for a call that returns only an error.
func doWithoutReply(ctx context.Context, b *Sandbox, r request, work func(*call) error) error {
	_, err := do(ctx, b, r, func(c *call) (noReply, error) { return noReply{}, work(c) })
	return err
}

type noReply struct{}

// takeEntry passes the duty of ending the row to its caller. It returns nil if there is none to end.
func (c *call) takeEntry() *history.Entry {
	entry := c.entry
	c.entry = nil
	return entry
}

// succeed ends the call. reply is nil for a call whose reply is not JSON.
func (c *call) succeed(reply any) {
	switch entry := c.takeEntry(); {
	case entry == nil:
	case reply == noReply{}:
		entry.Answer(http.StatusNoContent, nil)
	case c.private:
		entry.Answer(SuccessStatus(c.route.Name), nil)
	default:
		entry.Answer(SuccessStatus(c.route.Name), encode(startOf(reply)))
	}
}

// fail ends the call, and returns the error for its caller.
func (c *call) fail(ctx context.Context, err error) error {
	err = Interrupted(ctx, err)
	switch entry := c.takeEntry(); {
	case entry == nil:
	case diedDuringCall(err) || errors.Is(err, ErrStopping):
		entry.Lose(err)
	default:
		entry.Refuse(err)
	}
	return err
}

// endAfterPanic keeps a row from staying pending. It does nothing to a call that has ended.
func (c *call) endAfterPanic() {
	if entry := c.takeEntry(); entry != nil {
		entry.Lose(proto.CodeInternal.Errorf("the supervisor failed on this call"))
	}
}

// startOf shortens a reply that can be large, so that little is encoded beyond what history keeps of it.
func startOf(reply any) any {
	const enoughItems = 64
	switch reply := reply.(type) {
	case *proto.Command:
		if reply.Result != nil {
			short := *reply
			short.Result = history.Trim(reply.Result, history.MaxResponse)
			return &short
		}
	case []proto.FileInfo:
		return reply[:min(len(reply), enoughItems)]
	}
	return reply
}

// encode returns nil for nil.
func encode(value any) []byte {
	if value == nil {
		return nil
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It is one of proto's types, which always encode.
	return bytes.TrimSpace(text.Bytes())
}

// A recordedBody is a streamed reply. Its call ends when it has been read, has failed or is closed.
type recordedBody struct {
	io.ReadCloser
	ctx  context.Context
	call *call
}

// stream is do for a call whose reply is a stream of bytes, which the caller must close.
func stream(ctx context.Context, b *Sandbox, r request, open func(*call) (io.ReadCloser, error)) (io.ReadCloser, error) {
	c, err := b.begin(r)
	if err != nil {
		return nil, err
	}
	body, err := open(c)
	if err != nil {
		return nil, c.fail(ctx, err)
	}
	return &recordedBody{body, ctx, c}, nil
}

func (r *recordedBody) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		r.call.succeed(nil)
	} else if err != nil {
		err = r.call.fail(r.ctx, err)
	}
	return n, err
}

func (r *recordedBody) Close() error {
	_ = r.call.fail(r.ctx, cmp.Or(context.Cause(r.ctx), error(ErrCallerLeft)))
	return r.ReadCloser.Close()
}
