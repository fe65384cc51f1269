package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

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
		encoded, err := encode(r.json)
		if err != nil {
			return nil, err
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
	return &replyBody{ReadCloser: resp.Body, header: resp.Header, explain: func(err error) error { return b.broken(ctx, err) }}, nil
}

// send makes a call whose reply has no body.
func (b base) send(ctx context.Context, r request) error {
	body, err := b.open(ctx, r)
	if err != nil {
		return err
	}
	return body.Close()
}
