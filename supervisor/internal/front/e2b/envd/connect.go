package envd

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// This file is the part of the Connect protocol that the SDKs use: JSON, with no compression.
// A stream's message is a byte of flags, a length of four bytes and the JSON.

const (
	mediaJSON   = "application/json"
	mediaStream = "application/connect+json"

	headSize = 5
	// flagEnd marks a reply's last message, which says whether the call failed.
	flagEnd = 2

	// maxMessage is the same as for a native request.
	maxMessage = 8 << 20
	// messageTimeout keeps a caller that has stopped sending from holding its share of the budget.
	messageTimeout   = 2 * time.Minute
	defaultKeepalive = 90 * time.Second
)

// empty is a message with no fields.
type empty struct{}

// unary serves a call that has one request and one reply.
func unary[Request, Reply any](call func(*exchange, Request) (Reply, error)) handler {
	return func(x *exchange) error {
		if err := x.needMedia(mediaJSON); err != nil {
			return err
		}
		text, release, err := x.bodies.ReadRequest(x.w, x.r, maxMessage)
		if err != nil {
			return err
		}
		defer release()
		x.bodyRead = true
		req, err := decode[Request](text)
		if err != nil {
			return err
		}
		reply, err := call(x, req)
		if err != nil {
			return err
		}
		return x.reply(http.StatusOK, reply)
	}
}

// serverStream serves a call that has one request, and sends its replies to x.stream.
func serverStream[Request any](call func(*exchange, Request) error) handler {
	return func(x *exchange) error {
		req, release, err := receive[Request](x)
		if errors.Is(err, io.EOF) {
			return proto.CodeInvalidRequest.Errorf("cannot read the request: its stream has no message")
		} else if err != nil {
			return err
		}
		defer release()
		// net/http notices that a caller has left only once the body has been read to its end.
		if n, _ := io.CopyN(io.Discard, x.r.Body, 1); n > 0 {
			return proto.CodeInvalidRequest.Errorf("cannot read the request: its stream has more than one message")
		}
		x.bodyRead = true
		return call(x, req)
	}
}

func (x *exchange) needMedia(want string) error {
	media, _, _ := mime.ParseMediaType(x.r.Header.Get("Content-Type"))
	if encoding := x.r.Header.Get("Content-Encoding"); media != want || encoding != "" && encoding != "identity" {
		return proto.CodeUnsupported.Errorf("cannot read a request of type %.100q", media).WithHint("send %s, with no compression", want)
	}
	return nil
}

// receive reads the next message of a request's stream within the budget, or returns io.EOF. Call release once the message is unused.
func receive[Message any](x *exchange) (message Message, release func(), err error) {
	if err := x.needMedia(mediaStream); err != nil {
		return message, nil, err
	}
	var head [headSize]byte
	switch _, err := io.ReadFull(x.r.Body, head[:]); {
	case errors.Is(err, io.EOF):
		return message, nil, io.EOF
	case err != nil:
		return message, nil, proto.CodeInvalidRequest.Errorf("cannot read the request: %w", err)
	case head[0] != 0:
		return message, nil, proto.CodeUnsupported.Errorf("cannot read a message with the flags %#x", head[0]).WithHint("send it with no compression")
	}
	control, length := http.NewResponseController(x.w), int64(binary.BigEndian.Uint32(head[1:]))
	_ = control.SetReadDeadline(time.Now().Add(messageTimeout)) // Only a test's writer has no deadline.
	text, release, err := x.bodies.Read(x.ctx, io.LimitReader(x.r.Body, length), length, maxMessage)
	_ = control.SetReadDeadline(time.Time{})
	if err != nil {
		return message, nil, err
	}
	if message, err = decode[Message](text); err != nil {
		release()
	}
	return message, release, err
}

// decode ignores unknown fields, as the protocol asks.
func decode[Message any](text []byte) (message Message, err error) {
	if err := json.Unmarshal(text, &message); err != nil {
		return message, proto.CodeInvalidRequest.Errorf("cannot read the request: %.300s", err.Error())
	}
	return message, nil
}

// timeout is how long the caller gives the call, or zero for no limit.
func (x *exchange) timeout() (proto.Millis, error) {
	const maxDigits = 10
	text := x.r.Header.Get("Connect-Timeout-Ms")
	if text == "" {
		return 0, nil
	}
	millis, err := strconv.ParseInt(text, 10, 64)
	if err != nil || millis < 0 || len(text) > maxDigits {
		return 0, proto.CodeInvalidRequest.Errorf("cannot read %.40q as a timeout", text).WithHint("give milliseconds, in at most %d digits", maxDigits)
	}
	return proto.Millis(millis), nil
}

func (x *exchange) reply(status int, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	x.w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	x.w.Header().Set("Content-Type", mediaJSON)
	x.w.Header().Set("X-Content-Type-Options", "nosniff")
	x.w.WriteHeader(status)
	_, _ = x.w.Write(text) // A caller that has left needs no reply.
	return nil
}

// A replyStream is a reply that has many messages. While it is quiet it can send keepalives, so that no proxy cuts it.
type replyStream struct {
	w        http.ResponseWriter
	interval time.Duration

	mu        sync.Mutex
	keepalive *time.Timer
	// begun is true once a message has been written, and closed once none may be.
	begun, closed bool
}

func newReplyStream(w http.ResponseWriter, r *http.Request) *replyStream {
	s := &replyStream{w: w, interval: defaultKeepalive}
	if seconds, err := strconv.ParseUint(r.Header.Get("Keepalive-Ping-Interval"), 10, 16); err == nil && seconds > 0 {
		s.interval = time.Duration(seconds) * time.Second
	}
	return s
}

// send returns once the message is on its way.
func (s *replyStream) send(message any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.write(0, message) != nil || http.NewResponseController(s.w).Flush() != nil {
		return calls.ErrCallerLeft
	}
	return nil
}

// sendLast is send for a message that the end of the stream follows at once, in the same packet.
func (s *replyStream) sendLast(message any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.write(0, message)
}

func (s *replyStream) write(flags byte, message any) error {
	text, err := json.Marshal(message)
	if err != nil || s.closed {
		return errors.Join(err, calls.ErrCallerLeft)
	}
	if !s.begun {
		s.w.Header().Set("Content-Type", mediaStream)
	}
	if s.begun = true; s.keepalive != nil {
		s.keepalive.Reset(s.interval)
	}
	_, _ = s.w.Write(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(text)))) // If this fails, so does the next write.
	_, err = s.w.Write(text)
	return err
}

// keepAliveWith sends message after each interval of silence.
func (s *replyStream) keepAliveWith(message any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keepalive = time.AfterFunc(s.interval, func() { _ = s.send(message) })
}

func (s *replyStream) hasBegun() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.begun
}

// end writes the last message. A nil failure means success.
func (s *replyStream) end(failure *callError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.write(flagEnd, struct {
		Error *callError `json:"error,omitempty"`
	}{failure})
	s.closed = true
}

// close keeps a keepalive from being written after the handler has returned.
func (s *replyStream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.keepalive != nil {
		s.keepalive.Stop()
	}
}
