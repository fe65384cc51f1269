package pool

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func poolOf(id string, size int, b backoff) *pool {
	return &pool{definition: definition{ID: id, Size: size}, backoff: b}
}

// membersOf makes a member for each letter: ready, starting, unknown (?), unfit (x) or deleting.
func membersOf(states string) (members []sandbox.Member) {
	for _, letter := range states {
		members = append(members, sandbox.Member{State: sandbox.MemberState(strings.IndexRune("rs?xd", letter)), Why: "it crashed"})
	}
	return members
}

func TestRefillsYieldAndShare(t *testing.T) {
	for name, c := range map[string]struct {
		backoffOfA backoff
		a, b       string
		busy       int
		want       string
	}{
		"a quarter of the workers, the emptiest first": {b: "r", want: "aaba"},
		"nothing for full pools":                       {a: "rrrrrrrr", b: "rrrrrr??"},
		"unfit members are replaced":                   {a: "rrrrrrrx", b: "rrrrrrrd", want: "ab"},
		"one each beside other work":                   {busy: 1, want: "ab"},
		"none once other work has half":                {busy: 8},
		"a slow pool does not starve another":          {a: "ssss", busy: 4, want: "b"},
		"none before the retry":                        {backoffOfA: backoff{failures: 1, retryAt: noon.Add(1)}, b: "rrrrrrrr"},
		"one at a time after a failure":                {backoffOfA: backoff{failures: 1, retryAt: noon}, b: "rrrrrrrr", want: "a"},
	} {
		pools := []*pool{poolOf("a", 8, c.backoffOfA), poolOf("b", 8, backoff{})}
		chosen, yielding := refills(pools, map[string][]sandbox.Member{"a": membersOf(c.a), "b": membersOf(c.b)}, c.busy, 16, noon)
		var got strings.Builder
		for _, p := range chosen {
			got.WriteString(p.ID)
		}
		if got.String() != c.want || yielding != (c.busy == 8) {
			t.Errorf("%s: got %q, yielding %v; want %q", name, &got, yielding, c.want)
		}
	}
}

func TestUnwantedMembers(t *testing.T) {
	var got []string
	for _, m := range unwanted([]*pool{poolOf("a", 2, backoff{})}, map[string][]sandbox.Member{"a": membersOf("rrs?xd"), "gone": membersOf("r?d")}) {
		got = append(got, m.Why)
	}
	if want := "its pool is full; it was replaced in its pool: it crashed; its pool is gone"; strings.Join(got, "; ") != want {
		t.Errorf("got %q", got)
	}
}

func TestBackoffDoublesUpToAMinuteAndEndsWithASuccess(t *testing.T) {
	var b backoff
	for i := range 100 {
		want := time.Minute
		if i < 6 {
			want = time.Second << i
		}
		if b = b.after(errors.New("no"), noon); b.retryAt.Sub(noon) != want || b.failures != i+1 {
			t.Fatalf("after failure %d: %+v", i+1, b)
		}
	}
	if b = b.after(nil, noon); b != (backoff{}) {
		t.Errorf("after a success: %+v", b)
	}
}
