package client

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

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

// A server is the kind of program at the other end, as errors name it.
type server string

const (
	supervisorServer server = "supervisor"
	agentServer      server = "agent"
)

// A conn is the way to one server.
type conn struct {
	server     server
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

func newConn(server server, address string, options []Option) (*conn, error) {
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
	err := proto.CodeBadAgentReply.Errorf("cannot read the reply of the %s at %s: %w", c.server, c.endpoint, fmt.Errorf(format, args...))
	if c.server == supervisorServer {
		err.Code, err.Hint = proto.CodeUnreachable, "check that BULKHEAD_HOST names a supervisor, with https:// if it uses TLS"
	}
	return err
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
