package agentconn

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Forever is the Wait of a request that takes as long as a command does. It ends only
// with its context: when the caller leaves, or the agent fails its probes and is replaced.
const Forever = 100 * 365 * 24 * time.Hour

const (
	errorLimit = 64 << 10
	// minProgress is how much of a body must arrive within each Timeout.
	minProgress = 64 << 10
)

// Limits are the bounds that apply to every call.
type Limits struct {
	// Timeout is how long an agent may take over what needs no waiting.
	Timeout time.Duration
	// MaxTransfer is the most bytes that one file, archive or journal may hold.
	MaxTransfer int64
}

// A Request is one call of an agent's route.
type Request struct {
	Route     proto.Route
	Param     string
	Query     string
	RequestID string
	// A request has at most one of JSON and Upload.
	JSON   any
	Upload io.Reader
	// Wait is how long the agent has good reason to hold its reply back.
	Wait time.Duration
	// Limit bounds the reply, in bytes. Zero means MaxTransfer.
	Limit int64
}

func (r *Request) target() string { return "/v1" + r.Route.Fill(r.Param) + "?" + r.Query }

func (r *Request) header(agent *Agent) http.Header {
	header := http.Header{}
	if r.RequestID != "" {
		header.Set(proto.HeaderRequestID, r.RequestID)
	}
	if agent.Token != "" {
		header.Set("Authorization", "Bearer "+agent.Token)
	}
	return header
}

// A BrokenError is a connection that failed. It says nothing yet about the sandbox.
type BrokenError struct {
	// Unsent is true if the agent cannot have seen the request.
	Unsent bool
	Err    error
}

func (e *BrokenError) Error() string { return e.Err.Error() }
func (e *BrokenError) Unwrap() error { return e.Err }

// A RefusedError is the agent's own word that it did not do what was asked.
// After any other error, it may have.
type RefusedError struct{ Reason *proto.Error }

func (e *RefusedError) Error() string { return e.Reason.Error() }
func (e *RefusedError) Unwrap() error { return e.Reason }

// Malformed is the error for a reply that breaks the protocol.
func Malformed(format string, args ...any) error {
	return proto.CodeBadAgentReply.Errorf("cannot use the agent's reply: %s", human.Cut(fmt.Sprintf(format, args...), maxMessage)).
		WithHint("the sandbox may have been tampered with: stop and start it to get a fresh agent")
}

var errSlow = hint.With(proto.CodeDeadline.Errorf("the agent did not answer in time"), proto.Step{Action: proto.ActionTop, Note: "the sandbox may be overloaded"})

// A Reply is the body of a successful reply. A read fails once the agent is too slow or has sent too much.
type Reply struct {
	// Length is the size that the agent announced, or -1.
	Length int64

	body   io.ReadCloser
	ctx    context.Context // It is that of the request, and lasts until Close.
	cancel context.CancelCauseFunc
	timer  *time.Timer

	timeout, waited time.Duration
	limit, read     int64
}

// Open sends req, and returns once the agent has begun a successful reply, which the caller must close.
func (limits Limits) Open(ctx context.Context, agent *Agent, req Request) (*Reply, error) {
	reply := &Reply{timeout: limits.Timeout, limit: req.Limit}
	if reply.limit == 0 {
		reply.limit = limits.MaxTransfer
	}
	reply.ctx, reply.cancel = context.WithCancelCause(ctx)
	allowed := limits.Timeout + min(req.Wait, Forever)
	reply.timer = time.AfterFunc(allowed, func() { reply.cancel(errSlow) })

	var answered atomic.Bool
	if req.Upload != nil {
		req.Upload = &upload{source: req.Upload, reply: reply, allowed: allowed, answered: &answered}
	}
	resp, sent, err := agent.exchange(reply.ctx, req.message(agent)) //nolint:bodyclose // by Reply.Close
	answered.Store(true)
	reply.timer.Stop()
	if err != nil {
		err = reply.failure(err, !sent)
		_ = reply.Close()
		return nil, err
	}
	reply.body, reply.Length = resp.Body, resp.ContentLength
	if resp.StatusCode/100 != 2 {
		defer reply.Close()
		reply.limit = errorLimit
		return nil, refusal(resp.StatusCode, reply)
	}
	if reply.Length > reply.limit {
		_ = reply.Close()
		return nil, reply.tooLarge()
	}
	return reply, nil
}

func encode(request any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(request) // It is one of proto's requests, which always encode.
	return text.Bytes()
}

// Read counts only the time spent waiting for the agent, so a slow caller is not held against it.
func (r *Reply) Read(p []byte) (int, error) {
	began := time.Now()
	r.timer.Reset(r.timeout - r.waited)
	n, err := r.body.Read(p)
	r.timer.Stop()
	if r.waited += time.Since(began); (r.read+int64(n))/minProgress > r.read/minProgress {
		r.waited = 0
	}
	if r.read += int64(n); r.read > r.limit {
		return 0, r.tooLarge()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.failure(err, false)
	}
	return n, err
}

// AllowSilence is for a reply that is followed, and so may be quiet for any length of time.
func (r *Reply) AllowSilence() { r.timeout = Forever }

// Close ends the request.
func (r *Reply) Close() error {
	r.timer.Stop()
	defer r.cancel(nil)
	if r.body == nil {
		return nil
	}
	return r.body.Close()
}

func (r *Reply) tooLarge() error { return Malformed("it is larger than %s", human.Size(r.limit)) }

func (r *Reply) failure(err error, unsent bool) error {
	cause := context.Cause(r.ctx)
	if errors.Is(cause, errSlow) {
		return errSlow
	}
	return &BrokenError{Unsent: unsent, Err: cmp.Or(cause, err)}
}

// An upload stops the clock while the caller, and not the agent, is waited for. If its source fails, so does the call.
type upload struct {
	source   io.Reader
	reply    *Reply
	allowed  time.Duration
	answered *atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	if u.answered.Load() {
		return 0, io.ErrClosedPipe
	}
	u.reply.timer.Stop()
	n, err := u.source.Read(p)
	switch {
	case u.answered.Load():
	case err == nil || err == io.EOF:
		u.reply.timer.Reset(u.allowed)
	default:
		u.reply.cancel(err)
	}
	return n, err
}

func refusal(status int, body io.Reader) error {
	text, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	var reply proto.ErrorReply
	if status < http.StatusBadRequest || json.Unmarshal(text, &reply) != nil || reply.Error == nil {
		return Malformed("status %d with %.80q", status, text)
	}
	if err := CheckError(reply.Error); err != nil {
		return err
	}
	return &RefusedError{reply.Error}
}
