package replay

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Read reads an exported history, in UTF-8 or, if it starts with a byte order mark, UTF-16. Its
// objects may be spread over lines in any way, and all of them, or only the calls, may be in an array.
func Read(r io.Reader) (*Export, error) {
	text := transform.NewReader(http.MaxBytesReader(nil, io.NopCloser(r), maxExport), transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator))
	objects := &objectReader{decoder: json.NewDecoder(text)}
	header, err := readHeader(objects)
	if err != nil {
		return nil, err
	}
	return collect(header, func(yield func(proto.Call, error) bool) {
		for entry, last := 1, int64(0); ; entry++ {
			var saved struct {
				proto.Call
				Time savedTime `json:"time"`
			}
			err := objects.next(&saved)
			if errors.Is(err, io.EOF) {
				return
			}
			if err == nil && (saved.Route == "" || saved.Seq <= last) {
				err = fmt.Errorf("a call needs a route, and a seq above %d", last)
			}
			if err != nil {
				err = unreadable(fmt.Sprintf("entry %d after the header", entry), err)
			}
			if saved.Call.Time, last = time.Time(saved.Time), saved.Seq; !yield(saved.Call, err) {
				return
			}
		}
	})
}

func readHeader(objects *objectReader) (proto.ExportHeader, error) {
	var saved struct {
		proto.ExportHeader
		ExportedAt    savedTime `json:"exported_at"`
		Interruptions []struct {
			proto.Interruption
			At savedTime `json:"at"`
		} `json:"interruptions"`
		Revisions []struct {
			proto.Revision
			At savedTime `json:"at"`
		} `json:"revisions"`
	}
	err := objects.next(&saved)
	header := saved.ExportHeader
	switch {
	case err != nil:
		return header, unreadable("its header", err)
	case header.Version > proto.ExportVersion:
		return header, proto.CodeInvalidRequest.Errorf("cannot read the history: a newer release wrote it (format %d)", header.Version).
			WithHint("upgrade this supervisor")
	case header.Version < 1 || header.Spec.Image == "":
		return header, unreadable("its header", errors.New("it does not start with bulkhead_history and a spec with an image"))
	}
	for _, interruption := range saved.Interruptions {
		header.Interruptions = append(header.Interruptions, proto.Interruption{At: time.Time(interruption.At), Reason: interruption.Reason})
	}
	for _, revision := range saved.Revisions {
		revision.Revision.At = time.Time(revision.At)
		header.Revisions = append(header.Revisions, revision.Revision)
	}
	return header, nil
}

// An objectReader reads JSON objects that follow one another, or are the items of arrays that do.
type objectReader struct {
	decoder *json.Decoder
	inArray bool
}

// next returns io.EOF after the last object.
func (o *objectReader) next(object any) error {
	// More moves the decoder to the start of the next value.
	for more := o.decoder.More(); o.inArray && !more || !o.inArray && o.atArray(); more = o.decoder.More() {
		if _, err := o.decoder.Token(); err != nil {
			return o.cutShort(err)
		}
		o.inArray = !o.inArray
	}
	return o.cutShort(o.decoder.Decode(object))
}

func (o *objectReader) atArray() bool {
	var first [1]byte
	_, _ = o.decoder.Buffered().Read(first[:])
	return first[0] == '['
}

// cutShort keeps an array that has no end from passing for a whole history.
func (o *objectReader) cutShort(err error) error {
	if o.inArray && errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// A savedTime is a date and time in any form that the CLI takes. Without a zone it is in UTC.
type savedTime time.Time

func (t *savedTime) UnmarshalText(text []byte) error {
	if (*time.Time)(t).UnmarshalText(text) == nil {
		return nil
	}
	// What is relative to now, such as a bare time of day, comes out near this now, and is refused.
	now := time.Unix(0, 0).UTC()
	parsed, err := human.ParseTime(string(text), now)
	if err != nil || parsed.Year() <= now.Year() {
		return fmt.Errorf("%.60q is not a time such as 2026-03-01T14:02:00Z", text)
	}
	*t = savedTime(parsed)
	return nil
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
