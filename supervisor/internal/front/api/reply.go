package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"strconv"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

const (
	mediaJSON  = "application/json"
	copyBuffer = 128 << 10
)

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

// answer replies with value as JSON, unless err is set.
func (x *exchange) answer(value any, err error) error {
	if err != nil {
		return err
	}
	return x.reply(calls.SuccessStatus(x.route.Name), value)
}

// answerOperation is answer for an operation that has ended or, if q says so, has only been queued.
func (x *exchange) answerOperation(q proto.OperationQuery, op *proto.Operation, err error) error {
	if err == nil && q.NoWait {
		return x.reply(http.StatusAccepted, op)
	}
	return x.answer(op, err)
}

// done replies with no body, unless err is set.
func (x *exchange) done(err error) error {
	if err == nil {
		x.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (x *exchange) answerBytes(content io.ReadCloser, err error) error {
	return x.answerStream(proto.MediaBytes, content, err)
}

func (x *exchange) answerTar(archive io.ReadCloser, err error) error {
	return x.answerStream(proto.MediaTar, archive, err)
}

func (x *exchange) reply(status int, value any) error {
	body, err := encode(value)
	if err != nil {
		return err
	}
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.begin(status, mediaJSON)
	_, _ = x.w.Write(body) // A caller that has left needs no reply.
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

// answerStream sends all of content and closes it, unless err is set. A failure before its first byte is still an error reply.
func (x *exchange) answerStream(media string, content io.ReadCloser, err error) error {
	if err != nil {
		return err
	}
	defer content.Close()
	buffered := bufio.NewReaderSize(content, copyBuffer)
	if _, err := buffered.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	x.begin(http.StatusOK, media)
	// Hiding ReadFrom keeps net/http from copying in smaller pieces.
	_, err = buffered.WriteTo(struct{ io.Writer }{x.w})
	return err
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
		_, _ = io.WriteString(x.w, separator) // If this fails, so does the next write.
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
