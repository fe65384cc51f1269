package replay

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Bounds on a history that is replayed, which is held in memory.
const (
	maxExport = 512 << 20
	maxSteps  = 200_000
)

// An Export is a history, as far as a replay needs it.
type Export struct {
	Spec          proto.Spec
	Interruptions []proto.Interruption
	// Calls are in order. Those that only looked have no more than what names them.
	Calls []proto.Call
}

// Read reads an exported history, in UTF-8 or, if it starts with a byte order mark, UTF-16.
// Its objects may be spread over lines in any way.
func Read(r io.Reader) (*Export, error) {
	text := transform.NewReader(http.MaxBytesReader(nil, io.NopCloser(r), maxExport), transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator))
	decoder := json.NewDecoder(text)
	var header proto.ExportHeader
	if err := decoder.Decode(&header); err != nil {
		return nil, unreadable("its header", err)
	}
	switch {
	case header.Version > proto.ExportVersion:
		return nil, proto.CodeInvalidRequest.Errorf("cannot read the history: a newer release wrote it (format %d)", header.Version).
			WithHint("upgrade this supervisor")
	case header.Version < 1 || header.Spec.Image == "":
		return nil, unreadable("its header", errors.New("it does not start with bulkhead_history and a spec with an image"))
	}
	export := &Export{Spec: header.Spec, Interruptions: header.Interruptions}
	for steps, last := 0, int64(0); ; {
		var call proto.Call
		err := decoder.Decode(&call)
		if errors.Is(err, io.EOF) {
			return export, nil
		}
		if err == nil && (call.Route == "" || call.Seq <= last) {
			err = fmt.Errorf("a call needs a route, and a seq above %d", last)
		}
		if err != nil {
			return nil, unreadable(fmt.Sprintf("entry %d after the header", len(export.Calls)+1), err)
		}
		if last = call.Seq; !matters(&call) {
			call = proto.Call{Seq: call.Seq, Time: call.Time, RequestID: call.RequestID}
		} else {
			steps++
		}
		if export.Calls = append(export.Calls, call); steps > maxSteps || len(export.Calls) > 5*maxSteps {
			return nil, tooLong(fmt.Sprintf("%d steps", maxSteps))
		}
	}
}

func unreadable(where string, err error) error {
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return tooLong(human.Size(maxExport))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the file ends too early")
	}
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		err = errors.New("it is not UTF-8, so its commands would run altered")
	}
	return proto.CodeInvalidRequest.Errorf("cannot read the history, at %s: %.300s", where, err.Error()).
		WithHint("write one with `bulkhead history NAME --export FILE`")
}

func tooLong(limit string) error {
	return proto.CodeTooLarge.Errorf("cannot replay a history of more than %s", limit).
		WithHint("export a part with `bulkhead history NAME --until TIME --export FILE`, and replay that")
}
