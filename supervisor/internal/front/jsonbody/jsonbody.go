// Package jsonbody reads JSON requests within one memory budget, which all of a supervisor's APIs share.
package jsonbody

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// budgetSize is the memory that large requests may take together.
	budgetSize = 96 << 20
	// smallBody is the size up to which a request takes nothing from the budget, and so never waits.
	smallBody = 64 << 10
	// maxValues is a little more than an agent takes.
	maxValues = 1 << 17

	// A request takes about this much memory for each byte, in the copies that decoding, recording and
	// forwarding make, and for each value. The shortest value in a list, with its comma, has two bytes.
	costPerByte   = 4
	costPerValue  = 100
	shortestValue = 2

	maxWait = 5 * time.Second
	// readTimeout keeps a caller that has stopped sending from holding its share.
	readTimeout = 2 * time.Minute
	// collectAfter is how much of the budget is returned between two garbage collections.
	collectAfter = 24 << 20
)

// A Budget bounds the memory of the requests that are under way.
type Budget struct {
	free *semaphore.Weighted
	// uncollected counts what has been returned since the last garbage collection.
	uncollected atomic.Int64
}

// NewBudget returns a budget with nothing taken.
func NewBudget() *Budget { return &Budget{free: semaphore.NewWeighted(budgetSize)} }

// ReadRequest is Read for the body of an HTTP request.
func (b *Budget) ReadRequest(w http.ResponseWriter, r *http.Request, limit int64) (data []byte, release func(), err error) {
	if r.ContentLength < 0 || r.ContentLength > smallBody {
		control := http.NewResponseController(w)
		_ = control.SetReadDeadline(time.Now().Add(readTimeout)) // Only a test's writer has no deadline.
		defer func() { _ = control.SetReadDeadline(time.Time{}) }()
	}
	if data, release, err = b.Read(r.Context(), r.Body, r.ContentLength, limit); err != nil {
		// Most clients read no reply until they have sent all of their request.
		_, _ = io.CopyN(io.Discard, r.Body, 4*limit)
	}
	return data, release, err
}

// Read reads a JSON text of at most limit bytes. length is its size, or -1 if that is not known. Past the
// budget it waits briefly, and then fails as busy. Call release once all that was decoded from the text is unused.
func (b *Budget) Read(ctx context.Context, r io.Reader, length, limit int64) (data []byte, release func(), err error) {
	if length > limit {
		return nil, nil, tooLarge(human.Size(limit))
	}
	text := new(bytes.Buffer)
	if length <= smallBody {
		text.Grow(int(max(length, 0)) + bytes.MinRead)
		if err := fill(text, r, smallBody); err != nil || text.Len() <= smallBody {
			return text.Bytes(), func() {}, err
		}
		length = limit
	}
	taken := cost(length, min(length/shortestValue, maxValues))
	waiting, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	if b.free.Acquire(waiting, taken) != nil {
		return nil, nil, proto.CodeBusy.Errorf("cannot take a large request while others fill the supervisor's budget of %s", human.Size(budgetSize)).
			WithHint("try again shortly, or stream large input")
	}
	text.Grow(int(length) + bytes.MinRead - text.Len())
	if err = fill(text, r, limit); err == nil {
		err = b.shrink(&taken, text.Bytes(), limit)
	}
	if err != nil {
		b.release(taken)
		return nil, nil, err
	}
	return text.Bytes(), func() { b.release(taken) }, nil
}

// fill reads until r ends, or text has more than limit bytes.
func fill(text *bytes.Buffer, r io.Reader, limit int64) error {
	if _, err := text.ReadFrom(io.LimitReader(r, limit+1-int64(text.Len()))); err != nil {
		return proto.CodeInvalidRequest.Errorf("cannot read the request: %w", err)
	}
	return nil
}

func cost(size, values int64) int64 { return min(costPerByte*size+costPerValue*values, budgetSize) }

// shrink refuses a text that decodes to too much, and otherwise returns the part of taken that it does not need.
func (b *Budget) shrink(taken *int64, text []byte, limit int64) error {
	size, values := measure(text)
	switch {
	case size > limit:
		return tooLarge(human.Size(limit))
	case values > maxValues:
		return tooLarge(fmt.Sprintf("%d values", maxValues))
	}
	spare := max(*taken-cost(size, values), 0)
	*taken -= spare
	b.free.Release(spare)
	return nil
}

// measure counts the values in a JSON text, and its size once each byte that is not UTF-8 has been replaced.
func measure(text []byte) (size, values int64) {
	size = int64(len(text))
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c >= utf8.RuneSelf:
			r, width := utf8.DecodeRune(text[i:])
			size, i = size+int64(utf8.RuneLen(r)-width), i+width-1
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ',' || c == '[' || c == '{'):
			values++
		}
	}
	return size, values
}

// release frees the garbage of large requests before others may take their place. Go would
// otherwise let the heap grow to twice the budget.
func (b *Budget) release(taken int64) {
	if b.uncollected.Add(taken) >= collectAfter {
		b.uncollected.Store(0)
		runtime.GC()
	}
	b.free.Release(taken)
}

func tooLarge(limit string) error {
	return proto.CodeTooLarge.Errorf("cannot take a request of more than %s", limit).WithHint("stream large input, or upload it as a file")
}
