package jsonbody

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const limit = 1 << 20

func quoted(size int, unit string) string {
	return `"` + strings.Repeat(unit, (size-2)/len(unit)) + `"`
}

func TestLimits(t *testing.T) {
	b := NewBudget()
	for name, c := range map[string]struct {
		text string
		fits bool
	}{
		"nothing":                 {"", true},
		"just past a small body":  {quoted(smallBody+1, "x"), true},
		"the limit":               {quoted(limit, "x"), true},
		"one byte more":           {quoted(limit+1, "x"), false},
		"commas in a string":      {quoted(limit, `\",`), true},
		"too many values":         {"[" + strings.Repeat("0,", maxValues) + "0]", false},
		"bytes that grow as text": {quoted(limit/2, "\xff"), false},
	} {
		for _, length := range []int64{int64(len(c.text)), -1} {
			data, release, err := b.Read(t.Context(), strings.NewReader(c.text), length, limit)
			if c.fits && (err != nil || string(data) != c.text) || !c.fits && !errors.Is(err, proto.CodeTooLarge) {
				t.Errorf("%s, of length %d: got %d bytes, %v", name, length, len(data), err)
			}
			if err == nil {
				release()
			}
		}
	}
	if !b.free.TryAcquire(budgetSize) {
		t.Error("a part of the budget was not returned")
	}
}

func TestPastTheBudgetOnlyALargeRequestWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget()
		read := func(size int) error {
			_, _, err := b.Read(t.Context(), strings.NewReader(quoted(size, "x")), int64(size), limit)
			return err
		}
		b.free.TryAcquire(budgetSize)
		if small, large := read(smallBody), read(limit); small != nil || !errors.Is(large, proto.CodeBusy) {
			t.Errorf("got %v and %v", small, large)
		}
		waiting := make(chan error)
		go func() { waiting <- read(limit) }()
		synctest.Wait()
		b.free.Release(budgetSize)
		if err := <-waiting; err != nil {
			t.Error(err)
		}
	})
}
