package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/command"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	mediaJSON = "application/json"
	// smallBody is a request that needs no share of the budget.
	smallBody = 16 << 10
	// maxValues bounds what a body grows to when it is decoded.
	maxValues = 100_000
)

// A Call is one request and its reply. It is valid until its handler returns.
type Call struct {
	// HTTP is for headers. Its bytes are reused after the call, and its body is read through [Call.Body].
	HTTP *fasthttp.RequestCtx
	// ID is the request's id, Path its path as it was sent, and Param the route's parameter.
	ID, Path, Param string

	server    *Server
	conn      *conn
	commandID string
	ctx       *callContext
	body      *body
	stream    *Stream
	after     []func()
	// hijacked is set once the handler writes to the connection itself, which then ends with the call.
	hijacked bool
	// unlogged keeps the call out of access.log.
	unlogged bool
}

func newCall(s *Server, request *fasthttp.RequestCtx) *Call {
	c := &Call{HTTP: request, ID: string(request.Request.Header.Peek(proto.HeaderRequestID)), Path: string(request.URI().PathOriginal()), server: s}
	c.conn = request.Conn().(*conn) //nolint:errcheck // the listener makes nothing else
	if c.ID == "" || ident.Check("a request id", c.ID) != nil {
		c.ID = ident.New("req")
	}
	request.Response.Header.Set(proto.HeaderRequestID, c.ID)
	return c
}

// A callContext starts to watch for the client's leaving only when someone waits on it, which most calls never do.
type callContext struct {
	context.Context
	cancel  context.CancelCauseFunc
	conn    *conn
	watch   sync.Once
	watched chan struct{}
}

var errClientGone = proto.CodeUnreachable.Errorf("the caller has gone")

func (c *callContext) Done() <-chan struct{} {
	c.watch.Do(func() {
		c.watched = make(chan struct{})
		_ = c.conn.SetReadDeadline(time.Time{})
		background.Go(func() {
			defer close(c.watched)
			if c.conn.awaitHangUp() {
				c.cancel(errClientGone)
			}
		})
	})
	return c.Context.Done()
}

// stopWatching hands the connection's reading side back.
func (c *callContext) stopWatching() {
	if c.watch.Do(func() {}); c.watched != nil {
		_ = c.conn.SetReadDeadline(time.Unix(1, 0))
		<-c.watched
		_ = c.conn.SetReadDeadline(time.Time{})
	}
}

// Context ends when the call does, when the agent stops, or when the client leaves after sending its whole body.
func (c *Call) Context() context.Context {
	if c.ctx == nil {
		c.ctx = &callContext{conn: c.conn}
		c.ctx.Context, c.ctx.cancel = context.WithCancelCause(command.WithRequestID(c.server.base, c.ID))
	}
	return c.ctx
}

// AfterReply has release called once the reply, or the failure in its place, has been written.
func (c *Call) AfterReply(release func()) { c.after = append(c.after, release) }

// Query reads the request's query into a Q.
func Query[Q any](c *Call) (Q, error) { return query.Decode[Q](string(c.HTTP.URI().QueryString())) }

// A body is a request's body as it arrives.
type body struct {
	call *Call
	// left is what the request promised and has not sent, or negative if it gave no length.
	left  int
	ended bool
	// stored is set if the bytes count as written by the sandbox.
	stored bool
}

func (c *Call) openBody() *body {
	if c.body == nil {
		c.body = &body{call: c, left: c.HTTP.Request.Header.ContentLength()}
	}
	return c.body
}

// Body streams the request's body, of any size. One that is cut short or stalls is an error, never io.EOF.
func (c *Call) Body() io.Reader {
	c.openBody().stored = true
	return c.body
}

func (b *body) Read(p []byte) (int, error) {
	c := b.call
	source := c.HTTP.RequestBodyStream()
	if source == nil || b.ended {
		b.ended = true
		return 0, io.EOF
	}
	_ = c.conn.SetReadDeadline(time.Now().Add(stallTimeout)) // if it is closed, the read says so
	n, err := source.Read(p)
	if b.left > 0 {
		b.left -= n
	}
	if b.stored {
		c.server.Monitor.AddWritten(n)
	}
	if errors.Is(err, io.EOF) && b.left > 0 {
		err = io.ErrUnexpectedEOF
	}
	if b.ended = errors.Is(err, io.EOF); b.ended {
		_ = c.conn.SetReadDeadline(time.Time{})
	} else if err != nil {
		err = proto.CodeInvalidRequest.Errorf("cannot read the whole request body: %w", err).WithHint("send it again")
	}
	return n, err
}

// WithBody reads a whole JSON body, if it is not too large, and calls parse with it.
func (c *Call) WithBody(parse func([]byte) error) error {
	b := c.openBody()
	if limit := c.server.maxBody(); b.left > limit {
		return bodyTooLarge(limit)
	}
	return c.withAll(b, b.left, parse)
}

// withAll reads a message of the given size, or of unknown size if that is negative, within the budget for bodies.
func (c *Call) withAll(r io.Reader, size int, parse func([]byte) error) error {
	limit, requests := c.server.maxBody(), c.server.budget.Requests
	var data bytes.Buffer
	data.Grow(min(max(size, 0), smallBody) + bytes.MinRead)
	if _, err := data.ReadFrom(io.LimitReader(r, smallBody+1)); err != nil {
		return err
	}
	if data.Len() > smallBody {
		share := bodyGrowth * int64(size)
		if size < 0 {
			share = bodyGrowth * int64(limit)
		}
		if !c.awaitMemory(requests, share) {
			return proto.CodeBusy.Errorf("cannot take a large request: other calls hold the memory that it needs").WithHint("try again")
		}
		defer requests.Return(share)
		data.Grow(max(size-data.Len(), 0) + bytes.MinRead)
		if _, err := data.ReadFrom(io.LimitReader(r, int64(limit+1-data.Len()))); err != nil {
			return err
		}
	}
	if data.Len() > limit {
		return bodyTooLarge(limit)
	}
	if data.Len() > maxValues && countValues(data.Bytes()) > maxValues {
		return proto.CodeTooLarge.Errorf("cannot take a request with more than %d values", maxValues).WithHint("pass a long list on stdin or in a file")
	}
	return parse(data.Bytes())
}

// countValues counts the commas of JSON text that are outside its strings.
func countValues(text []byte) (n int) {
	inString := false
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\\':
			i++
		case text[i] == '"':
			inString = !inString
		case text[i] == ',' && !inString:
			n++
		}
	}
	return n
}

// Decode reads a JSON body into v, and refuses a field that v lacks. An empty body leaves v as it is.
func (c *Call) Decode(v any) error {
	return c.WithBody(func(data []byte) error { return decodeJSON(data, v) })
}

func decodeJSON(data []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(v)
	if err == nil {
		if _, err = decoder.Token(); err == nil {
			err = errors.New("more follows the first value")
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return proto.CodeInvalidRequest.Errorf("cannot read the request as JSON: %.300s", err.Error()).WithHint("see openapi.yaml for its fields")
}

// Reply sends v as JSON, or no body if v is nil.
func (c *Call) Reply(status int, v any) error {
	if c.HTTP.SetStatusCode(status); v == nil {
		return nil
	}
	return encodeJSON(c.Stream(mediaJSON, -1), v)
}

func encodeJSON(w io.Writer, v any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

func (c *Call) fail(err error) {
	wire := proto.ErrorOf(err)
	c.HTTP.SetStatusCode(wire.Code.Status())
	c.HTTP.SetContentType(mediaJSON)
	_ = encodeJSON(c.HTTP, proto.ErrorReply{Error: wire}) // strings, into memory
}

// finish completes the reply, or if it broke off, makes sure that the client can tell.
func (c *Call) finish(brokeOff bool) {
	if c.ctx != nil {
		c.ctx.cancel(nil)
		c.ctx.stopWatching()
	}
	if c.stream != nil && !brokeOff {
		c.stream.end()
	}
	for _, release := range c.after {
		release()
	}
	length := c.HTTP.Request.Header.ContentLength()
	if (length > smallBody || length == -1) && (c.body == nil || !c.body.ended) {
		c.conn.unread.Store(true)
		c.HTTP.SetConnectionClose()
	}
	if c.hijacked {
		_ = c.conn.Close()
		c.HTTP.HijackSetNoResponse(true)
		c.HTTP.Hijack(func(net.Conn) {})
	}
}
