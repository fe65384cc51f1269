package client

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
)

// An Option configures a Client or an Agent.
type Option func(*conn)

// WithToken authenticates each call. Space around the token, as a file leaves it, is dropped.
func WithToken(token string) Option { return func(c *conn) { c.token = strings.TrimSpace(token) } }

// WithCaller names the caller in history and events.
func WithCaller(name string) Option { return func(c *conn) { c.caller = name } }

// WithTLS turns TLS on, with config.
func WithTLS(config *tls.Config) Option {
	return func(c *conn) { c.tls, c.endpoint.secure = config, true }
}

// WithDialer connects through dial. The address then only appears in errors. A
// [proto.Error] from dial reaches the caller unchanged.
func WithDialer(dial func(context.Context) (net.Conn, error)) Option {
	return func(c *conn) { c.dialer = dial }
}

// WithTransport wraps the transport of every call but WebSockets, to trace or check them.
func WithTransport(wrap func(http.RoundTripper) http.RoundTripper) Option {
	return func(c *conn) { c.wrap = wrap }
}

// WithReplyLimit refuses a JSON reply, or a line of one that is followed, that is
// larger than limit bytes. The default is 256 MiB.
func WithReplyLimit(limit int) Option { return func(c *conn) { c.replyLimit = limit } }

type requestIDKey struct{}

// WithRequestID returns a context whose calls carry id, by which they can be found
// in history, logs and events.
func WithRequestID(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, requestIDKey{}, id)
}
