package agentconn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	maxHeaderBytes = 64 << 10
	// smallBody is the most that is sent with the headers. An agent may refuse a request before
	// it has read more than that, so the rest is sent while the reply is awaited.
	smallBody = 16 << 10
)

// A message is a request as it goes over a connection.
type message struct {
	start []byte
	// rest, if set, writes what follows start.
	rest func(io.Writer) error
	// repeatable is true if it changes nothing, so that it can be sent again.
	repeatable bool
}

func (r *Request) message(agent *Agent) message {
	m := message{repeatable: r.Route.Method == http.MethodGet}
	header := r.header(agent)
	var body []byte
	switch {
	case r.JSON != nil:
		body = encode(r.JSON)
		header.Set("Content-Type", "application/json")
	case r.Upload != nil:
		header.Set("Content-Type", proto.MediaBytes)
		header.Set("Transfer-Encoding", "chunked")
		m.rest = func(w io.Writer) error { return writeChunks(w, r.Upload) }
	}
	if m.rest == nil {
		header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	var start bytes.Buffer
	fmt.Fprintf(&start, "%s %s HTTP/1.1\r\nHost: agent\r\n", r.Route.Method, r.target())
	_ = header.Write(&start) // A buffer takes every write.
	start.WriteString("\r\n")
	if len(body) <= smallBody {
		start.Write(body)
	} else {
		m.rest = func(w io.Writer) error {
			_, err := w.Write(body)
			return err
		}
	}
	m.start = start.Bytes()
	return m
}

// writeChunks leaves out the last chunk if body fails, so that a part cannot pass for the whole.
func writeChunks(w io.Writer, body io.Reader) error {
	chunks := httputil.NewChunkedWriter(w)
	if _, err := io.Copy(chunks, body); err != nil {
		return err
	}
	if err := chunks.Close(); err != nil {
		return err
	}
	_, err := io.WriteString(w, "\r\n")
	return err
}

// exchange sends a message and returns once the reply has begun. The end of ctx closes the connection.
// After an error, sent says whether the agent may have seen the message.
func (a *Agent) exchange(ctx context.Context, m message) (resp *http.Response, sent bool, err error) {
	if ctx.Err() != nil {
		return nil, false, ctx.Err()
	}
	// An idle connection can end just as it is taken. Its failure then says nothing of the agent.
	if c := a.pool.take(); c != nil {
		resp, sent, err = a.exchangeOn(ctx, c, m)
		if unanswered := c.left == maxHeaderBytes; err == nil || ctx.Err() != nil || sent && (!m.repeatable || !unanswered) {
			return resp, sent, err
		}
	}
	conn, err := a.dial(ctx)
	if err != nil {
		return nil, sent, err
	}
	resp, sentAgain, err := a.exchangeOn(ctx, newConnection(conn), m)
	return resp, sent || sentAgain, err
}

func (a *Agent) exchangeOn(ctx context.Context, c *connection, m message) (resp *http.Response, sent bool, err error) {
	stopWatching := context.AfterFunc(ctx, func() { _ = c.Close() })
	var sending atomic.Bool
	release := func(complete bool) {
		if stopWatching() && complete && !sending.Load() && c.replies.Buffered() == 0 {
			a.pool.put(c)
		} else {
			_ = c.Close()
		}
	}
	c.left = maxHeaderBytes
	if n, err := c.Write(m.start); err != nil {
		release(false)
		return nil, n > 0, err
	}
	if m.rest != nil {
		sending.Store(true)
		// It ends with the connection, or else with the read of its source that is under way.
		go func() { sending.Store(m.rest(c) != nil) }()
	}
	if resp, err = http.ReadResponse(c.replies, nil); err != nil {
		release(false)
		return nil, true, err
	}
	c.left = -1
	resp.Body = &replyBody{source: resp.Body, release: func(complete bool) { release(complete && !resp.Close) }}
	return resp, true, nil
}

// A replyBody gives up its connection when it has been read or is closed.
type replyBody struct {
	source  io.Reader
	once    sync.Once
	release func(complete bool)
}

func (b *replyBody) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	if err != nil {
		b.once.Do(func() { b.release(errors.Is(err, io.EOF)) })
	}
	return n, err
}

func (b *replyBody) Close() error {
	b.once.Do(func() { b.release(b.source == http.NoBody) })
	return nil
}
