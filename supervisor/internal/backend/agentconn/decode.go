package agentconn

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Bounds on JSON replies, in bytes.
const (
	// ObjectLimit is for an object that holds no output.
	ObjectLimit = 256 << 10
	// ListLimit is for a list, such as a directory of 200,000 files.
	ListLimit = 64 << 20

	maxListItems = 250_000
	// maxOutput is the largest cap on a command's output that is believed.
	maxOutput = 256 << 20
	// worstEscape is how many bytes of JSON one byte of output can become.
	worstEscape = 6
)

// ResultLimit bounds a reply that holds the result of a command with the given cap on its output.
func ResultLimit(outputCap int64) int64 {
	if outputCap <= 0 {
		outputCap = proto.DefaultMaxOutput
	}
	return worstEscape*(min(outputCap, maxOutput)+2*proto.TailSize) + ObjectLimit
}

// Object makes a call whose reply is one JSON object, which must pass check.
func Object[T any](ctx context.Context, limits Limits, agent *Agent, req Request, check func(*T) error) (*T, error) {
	reply, err := limits.Open(ctx, agent, req)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	text := bytes.NewBuffer(make([]byte, 0, min(max(reply.Length, 0), ObjectLimit)+bytes.MinRead))
	if _, err := text.ReadFrom(reply); err != nil {
		return nil, err
	}
	return Decode(text.Bytes(), check)
}

// Decode reads one JSON object that an agent sent, which must pass check.
func Decode[T any](text []byte, check func(*T) error) (*T, error) {
	value := new(T)
	if err := json.Unmarshal(text, value); err != nil {
		return nil, Malformed("%v", err)
	}
	if err := check(value); err != nil {
		return nil, err
	}
	return value, nil
}

// List makes a call whose reply is a JSON array. It checks each item before it reads the
// next, since three bytes of JSON can stand for hundreds in memory.
func List[T any](ctx context.Context, limits Limits, agent *Agent, req Request, check func(*T) error) ([]T, error) {
	reply, err := limits.Open(ctx, agent, req)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	return decodeList(reply, check)
}

func decodeList[T any](reply io.Reader, check func(*T) error) ([]T, error) {
	// The decoder holds an item whole, so each gets an allowance of its own.
	allowed := &io.LimitedReader{R: reply, N: ObjectLimit}
	decoder := json.NewDecoder(allowed)
	if token, err := decoder.Token(); token != json.Delim('[') {
		return nil, undecodable(err)
	}
	items := []T{}
	for allowed.N = ObjectLimit; decoder.More(); allowed.N = ObjectLimit {
		var item T
		switch err := decoder.Decode(&item); {
		case err != nil && allowed.N == 0:
			return nil, Malformed("it lists an item of more than %s", human.Size(ObjectLimit))
		case err != nil:
			return nil, undecodable(err)
		case len(items) == maxListItems:
			return nil, Malformed("it lists more than %d items", maxListItems)
		}
		if err := check(&item); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if _, err := decoder.Token(); err != nil {
		return nil, undecodable(err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, undecodable(err)
	}
	return items, nil
}

// undecodable tells a reply that could not be read from one that is no array.
func undecodable(err error) error {
	_, broken := errors.AsType[*BrokenError](err)
	if _, explained := errors.AsType[*proto.Error](err); broken || explained {
		return err
	}
	return Malformed("it is not one JSON array of the right items")
}

// Lines yields the JSON objects of a reply that has one on each line, each of which must pass check.
func Lines[T any](reply io.Reader, check func(*T) error) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		lines := bufio.NewScanner(reply)
		lines.Buffer(nil, ObjectLimit)
		for lines.Scan() && lines.Err() == nil {
			if len(bytes.TrimSpace(lines.Bytes())) > 0 && !yield(Decode(lines.Bytes(), check)) {
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(nil, Malformed("a line is larger than %d bytes", ObjectLimit))
		} else if err != nil {
			yield(nil, err)
		}
	}
}
