package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/jsonbody"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// maxBody is the largest JSON request, which is also the most that any agent takes.
const maxBody = 8 << 20

// An exchange is one request and its reply.
type exchange struct {
	w http.ResponseWriter
	r *http.Request
	// ctx ends when the caller leaves or the supervisor stops.
	ctx    context.Context
	route  proto.Route
	bodies *jsonbody.Budget
	client calls.Client
	// box is the sandbox that the path names, if it names one. It may have been deleted.
	box *calls.Sandbox

	// uploading is true if the request's body was passed on to be streamed.
	uploading bool
	// begun is true once an error can no longer be the reply.
	begun  bool
	socket *callerSocket
}

// A handler answers one route. An error that it returns becomes the reply or, if the
// reply has begun, breaks the connection.
type handler func(*exchange) error

func (x *exchange) param(name string) string { return x.r.PathValue(name) }

// upload returns the request's body, to be streamed.
func (x *exchange) upload() io.Reader {
	x.uploading = true
	return x.r.Body
}

// discardUpload gives a caller that is still sending time to see the reply. Closing on unread
// data would fail its next write, and it would report that in place of the reply.
func (x *exchange) discardUpload() {
	const linger = 2 * time.Second
	if x.flush() == nil && http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(linger)) == nil {
		_, _ = io.Copy(io.Discard, x.r.Body) // It ends with the body, the caller or the deadline.
	}
}

// withQuery decodes the request's query for handle.
func withQuery[Q any](handle func(*exchange, Q) error) handler {
	return func(x *exchange) error {
		q, err := query.Decode[Q](x.r.URL.RawQuery)
		if err != nil {
			return err
		}
		return handle(x, q)
	}
}

// noQuery refuses any parameter.
func noQuery(handle handler) handler {
	return withQuery(func(x *exchange, _ struct{}) error { return handle(x) })
}

// withPeriod is withQuery, and refuses a period that holds no time, since an empty answer would mislead.
func withPeriod(handle func(*exchange, proto.TimelineQuery) error) handler {
	return withQuery(func(x *exchange, q proto.TimelineQuery) error {
		if err := query.CheckPeriod(q.Since, q.Until); err != nil {
			return err
		}
		return handle(x, x.box.SinceTaken(q))
	})
}

// withBody decodes the request's JSON body for handle. An empty body stands for an empty object.
func withBody[B any](handle func(*exchange, B) error) handler {
	return func(x *exchange) error {
		text, release, err := x.bodies.ReadRequest(x.w, x.r, maxBody)
		if err != nil {
			return err
		}
		defer release()
		body, err := decodeStrictly[B](text)
		if err != nil {
			return err
		}
		return handle(x, body)
	}
}

func decodeStrictly[T any](text []byte) (value T, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&value); err == nil {
		if _, err = decoder.Token(); err == nil {
			err = errors.New("more follows the first value")
		}
	}
	if errors.Is(err, io.EOF) {
		return value, nil
	}
	return value, proto.CodeInvalidRequest.Errorf("cannot read the request: %.300s", err.Error()).WithHint("send one JSON object, as openapi.yaml describes")
}

// operation serves a route that queues an operation on a sandbox.
func operation(queue func(*calls.Sandbox, context.Context, proto.OperationQuery) (*proto.Operation, error)) handler {
	return withQuery(func(x *exchange, q proto.OperationQuery) error {
		op, err := queue(x.box, x.ctx, q)
		return x.answerOperation(q, op, err)
	})
}

// operationWithBody serves a route that takes a JSON body and queues an operation.
func operationWithBody[B any](queue func(*exchange, B, proto.OperationQuery) (*proto.Operation, error)) handler {
	return withQuery(func(x *exchange, q proto.OperationQuery) error {
		return withBody(func(x *exchange, body B) error {
			op, err := queue(x, body, q)
			return x.answerOperation(q, op, err)
		})(x)
	})
}
