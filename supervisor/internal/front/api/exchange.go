package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"strconv"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

const (
	mediaJSON  = "application/json"
	maxBody    = 32 << 20
	copyBuffer = 128 << 10
)

// An exchange is one request that was let in, and its reply.
type exchange struct {
	w         http.ResponseWriter
	r         *http.Request
	route     proto.Route
	arrived   time.Time
	requestID string
	caller    caller
	// box is the sandbox that the path names, if it names one. It may have been deleted.
	box sandbox.Identity

	// entry is the call in history, until its end has been recorded.
	entry *history.Entry
	// begun is true once an error can no longer be the reply.
	begun  bool
	socket *callerSocket
}

// ctx ends when the caller leaves or the supervisor stops.
func (x *exchange) ctx() context.Context { return x.r.Context() }

// queryOf reads the request's query.
func queryOf[Q any](x *exchange) (Q, error) { return query.Decode[Q](x.r.URL.RawQuery) }

// noQuery refuses parameters on a route that has none.
func noQuery(x *exchange) error {
	if x.r.URL.RawQuery == "" {
		return nil
	}
	_, err := queryOf[struct{}](x)
	return err
}

// bodyOf reads the request's JSON body. An empty one stands for an empty object.
func bodyOf[T any](x *exchange) (T, error) {
	return decodeStrictly[T](http.MaxBytesReader(x.w, x.r.Body, maxBody))
}

func decodeStrictly[T any](r io.Reader) (value T, err error) {
	decoder := json.NewDecoder(r)
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&value); err == nil {
		if _, err = decoder.Token(); err == nil {
			err = errors.New("more follows the first value")
		}
	}
	if errors.Is(err, io.EOF) {
		return value, nil
	}
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return value, proto.CodeTooLarge.Errorf("cannot take a request of more than %s", human.Size(maxBody)).
			WithHint("stream large input, or upload it as a file")
	}
	return value, proto.CodeInvalidRequest.Errorf("cannot read the request: %.300s", err.Error()).WithHint("send one JSON object, as openapi.yaml describes")
}

func encode(value any) ([]byte, error) {
	var text bytes.Buffer
	err := newEncoder(&text).Encode(value)
	return text.Bytes(), err
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// reply sends value as JSON, and records it as the call's answer.
func (x *exchange) reply(status int, value any) error {
	body, err := encode(value)
	if err != nil {
		return err
	}
	x.recordAnswer(status, bytes.TrimSpace(body))
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.begin(status, mediaJSON)
	_, _ = x.w.Write(body) // a caller that has left needs no reply
	return nil
}

func (x *exchange) replyEmpty() error {
	x.recordAnswer(http.StatusNoContent, nil)
	x.w.WriteHeader(http.StatusNoContent)
	return nil
}

// begin sends the reply's head. From here on, an error breaks the connection.
func (x *exchange) begin(status int, media string) {
	x.w.Header().Set("Content-Type", media)
	x.w.Header().Set("X-Content-Type-Options", "nosniff")
	x.w.WriteHeader(status)
	x.begun = true
}

// flush sends what has been written so far.
func (x *exchange) flush() error { return http.NewResponseController(x.w).Flush() }

// replyStream sends all of content. A failure before its first byte is still an error reply.
func (x *exchange) replyStream(media string, content io.Reader) error {
	buffered := bufio.NewReaderSize(content, copyBuffer)
	if _, err := buffered.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	x.begin(http.StatusOK, media)
	// Hiding ReadFrom keeps net/http from copying in smaller pieces.
	if _, err := buffered.WriteTo(struct{ io.Writer }{x.w}); err != nil {
		return err
	}
	x.recordAnswer(http.StatusOK, nil)
	return nil
}

// replyArray sends items as one JSON array, without holding them all.
func replyArray[T any](x *exchange, items iter.Seq2[T, error]) error {
	encoder := newEncoder(x.w)
	for item, err := range items {
		if err != nil {
			return err
		}
		separator := ","
		if !x.begun {
			separator = "["
			x.begin(http.StatusOK, mediaJSON)
		}
		_, _ = io.WriteString(x.w, separator) // the next write fails too
		if err := encoder.Encode(item); err != nil {
			return err
		}
	}
	if !x.begun {
		return x.reply(http.StatusOK, []T{})
	}
	_, err := io.WriteString(x.w, "]\n")
	return err
}

// replyLines sends one item per line. If follow is set, the head and each line go out at once.
func replyLines[T any](x *exchange, items iter.Seq2[T, error], follow bool) error {
	ready := func() error {
		if !x.begun {
			x.begin(http.StatusOK, proto.MediaLines)
		}
		if follow {
			return x.flush()
		}
		return nil
	}
	if follow {
		if err := ready(); err != nil {
			return err
		}
	}
	encoder := newEncoder(x.w)
	for item, err := range items {
		if err == nil && !x.begun {
			err = ready()
		}
		if err == nil {
			err = encoder.Encode(item)
		}
		if err == nil {
			err = ready()
		}
		if err != nil {
			return err
		}
	}
	return ready()
}

var (
	errStopping = proto.CodeUnreachable.Errorf("the supervisor stopped before the call was answered").
			WithHint("sandboxes and their commands go on: ask again when it is back")
	errCallerLeft = proto.CodeUnreachable.Errorf("the caller left before the call was answered")
)

// interrupted replaces err with the reason, if the request was cut short from this side.
func (x *exchange) interrupted(err error) error {
	switch cause := context.Cause(x.ctx()); {
	case cause == nil || errors.Is(err, proto.CodeUnreachable):
		return err
	case errors.Is(cause, errStopping):
		return errStopping
	}
	return errCallerLeft
}
