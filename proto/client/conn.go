package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	defaultReplyLimit = 256 << 20
	errorLimit        = 64 << 10
	headerLimit       = 64 << 10
	dialTimeout       = 10 * time.Second
	idleTimeout       = time.Minute
	idleConnections   = 64
)

// A conn is the way to one server.
type conn struct {
	server     string
	endpoint   endpoint
	token      string
	caller     string
	tls        *tls.Config
	dialer     func(context.Context) (net.Conn, error)
	wrap       func(http.RoundTripper) http.RoundTripper
	replyLimit int
	pool       *http.Transport
	transport  http.RoundTripper
}

func newConn(server, address string, options []Option) (*conn, error) {
	endpoint, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	c := &conn{server: server, endpoint: endpoint, replyLimit: defaultReplyLimit}
	for _, option := range options {
		option(c)
	}
	c.pool = &http.Transport{
		DialContext:            c.dial,
		TLSClientConfig:        c.tls,
		TLSHandshakeTimeout:    dialTimeout,
		MaxIdleConnsPerHost:    idleConnections,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: headerLimit,
		DisableCompression:     true,
	}
	c.transport = c.pool
	if c.wrap != nil {
		c.transport = c.wrap(c.pool)
	}
	return c, nil
}

func (c *conn) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	var nc net.Conn
	var err error
	if c.dialer != nil {
		nc, err = c.dialer(ctx)
	} else {
		nc, err = (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, c.endpoint.network, c.endpoint.address)
	}
	if _, explained := errors.AsType[*proto.Error](err); err == nil || explained {
		return nc, err
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		err = call.Err
	}
	return nil, c.endpoint.unreachable(c.server, err)
}

func (c *conn) header(ctx context.Context) http.Header {
	header := http.Header{}
	if c.token != "" {
		header.Set("Authorization", "Bearer "+c.token)
	}
	if c.caller != "" {
		header.Set(proto.HeaderCaller, c.caller)
	}
	if id, _ := ctx.Value(requestIDKey{}).(string); id != "" {
		header.Set(proto.HeaderRequestID, id)
	}
	return header
}

// broken explains err, which came from talking to the server.
func (c *conn) broken(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if explained, ok := errors.AsType[*proto.Error](err); ok {
		return explained
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return proto.CodeUnreachable.Errorf("cannot trust the %s at %s: %w", c.server, c.endpoint, err).
			WithHint("set SSL_CERT_FILE to the certificate of its authority")
	}
	return proto.CodeUnreachable.Errorf("lost the connection to the %s at %s: %w", c.server, c.endpoint, err).
		WithHint("what was asked may still be under way: check before you ask again")
}

// malformed explains a reply that breaks the protocol.
func (c *conn) malformed(format string, args ...any) error {
	code := proto.CodeUnreachable
	if c.server == "agent" {
		code = proto.CodeBadAgentReply
	}
	return code.Errorf("cannot read the reply of the %s at %s: %w", c.server, c.endpoint, fmt.Errorf(format, args...))
}

// refusal reads an error reply.
func (c *conn) refusal(resp *http.Response) error {
	var reply proto.ErrorReply
	body, _ := io.ReadAll(io.LimitReader(resp.Body, errorLimit))
	if json.Unmarshal(body, &reply) != nil || reply.Error == nil || reply.Error.Code == "" {
		return c.malformed("status %d with %.80q", resp.StatusCode, body)
	}
	return reply.Error
}

// A base is a conn and the path that routes follow.
type base struct {
	*conn
	prefix string
	// err fails each call of a sandbox whose name could not stand in a path.
	err error
}

// A request is one call of a route.
type request struct {
	route proto.Route
	param string
	query any
	// A request has at most one of json and body.
	json  any
	body  io.Reader
	media string
}

func (b base) url(scheme string, r request) (string, error) {
	if b.err != nil {
		return "", b.err
	}
	path := r.route.Fill(r.param)
	if path != r.route.Path {
		if err := checkSegment("an id or name", r.param); err != nil {
			return "", err
		}
	}
	target := b.endpoint.url(scheme) + b.prefix + path
	if r.query != nil {
		if values := query.Encode(r.query); len(values) > 0 {
			target += "?" + values.Encode()
		}
	}
	return target, nil
}

// checkSegment refuses the few values that escaping does not keep in their place in a path.
func checkSegment(what, value string) error {
	if value == "" || value == "." || value == ".." {
		return proto.CodeInvalidRequest.Errorf("cannot use %q as %s", value, what)
	}
	return nil
}

func (b base) sandbox(name string) base {
	return base{conn: b.conn, prefix: "/v1/sandboxes/" + url.PathEscape(name), err: checkSegment("a sandbox's name", name)}
}

// open sends r and returns the body of a successful reply.
func (b base) open(ctx context.Context, r request) (io.ReadCloser, error) {
	target, err := b.url("http", r)
	if err != nil {
		return nil, err
	}
	var source *sourceReader
	var body io.Reader
	switch {
	case r.json != nil:
		encoded, err := json.Marshal(r.json)
		if err != nil {
			return nil, proto.CodeInvalidRequest.Errorf("cannot encode the request: %w", err)
		}
		body, r.media = bytes.NewReader(encoded), "application/json"
	case r.body != nil:
		source = &sourceReader{source: r.body}
		body = source
	}
	req, err := http.NewRequestWithContext(ctx, r.route.Method, target, body)
	if err != nil {
		return nil, proto.CodeInvalidRequest.Errorf("cannot make the request: %w", err)
	}
	req.Header = b.header(ctx)
	if body != nil {
		req.Header.Set("Content-Type", r.media)
	}
	resp, err := b.transport.RoundTrip(req)
	if err != nil {
		if source != nil && source.failure() != nil {
			return nil, fmt.Errorf("cannot read what is to be sent: %w", source.failure())
		}
		return nil, b.broken(ctx, err)
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		defer resp.Body.Close()
		return nil, b.refusal(resp)
	}
	return &replyBody{ReadCloser: resp.Body, explain: func(err error) error { return b.broken(ctx, err) }}, nil
}

// send makes a call whose reply has no body.
func (b base) send(ctx context.Context, r request) error {
	body, err := b.open(ctx, r)
	if err != nil {
		return err
	}
	return body.Close()
}
