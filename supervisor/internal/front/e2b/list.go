package e2b

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/sandboxes"
)

const defaultPage = 100

// A filter chooses sandboxes. A field that is not set matches all.
type filter struct {
	metadata     url.Values
	states       []state
	template     string
	startedAfter time.Time
}

func parseFilter(q url.Values) (f filter, err error) {
	f.template = q.Get("template")
	if f.metadata, err = url.ParseQuery(q.Get("metadata")); err != nil {
		return f, proto.CodeInvalidRequest.Errorf("cannot read the metadata filter: %w", err)
	}
	for name := range strings.FieldsFuncSeq(strings.Join(q["state"], ","), func(r rune) bool { return r == ',' }) {
		if f.states = append(f.states, state(name)); state(name) != running && state(name) != paused {
			return f, proto.CodeInvalidRequest.Errorf("cannot list sandboxes in the state %.40q", name).WithHint("use %s or %s", running, paused)
		}
	}
	if text := q.Get("startedAfter"); text != "" {
		if f.startedAfter, err = time.Parse(time.RFC3339Nano, text); err != nil {
			return f, proto.CodeInvalidRequest.Errorf("cannot use %.40q as startedAfter", text).WithHint("write it like 2030-01-31T12:00:00Z")
		}
	}
	return f, nil
}

// unescaped undoes the SDKs' own escaping of metadata, which comes on top of the query's. Text that has none stays as it is.
func unescaped(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

func (f filter) matches(b sandboxes.Sandbox) bool {
	for key := range f.metadata {
		if value, ok := b.Metadata[unescaped(key)]; !ok || value != unescaped(f.metadata.Get(key)) {
			return false
		}
	}
	return (f.states == nil || slices.Contains(f.states, stateOf(b))) && (f.template == "" || f.template == b.Template) && !b.Status.CreatedAt.Before(f.startedAfter)
}

func (s *Server) matching(x *exchange, f filter) []description {
	list := []description{}
	for _, b := range s.Sandboxes.List() {
		if f.matches(b) {
			list = append(list, describe(s.identify(x, b), b))
		}
	}
	return list
}

func (d description) position() string { return position(d.StartedAt, d.SandboxID) }

func (s *Server) list(x *exchange) error {
	f, err := parseFilter(x.r.URL.Query())
	if err != nil {
		return err
	}
	return replyPage(x, s.matching(x, f), description.position)
}

// listRunning is the first generation's list, which has no pages.
func (s *Server) listRunning(x *exchange) error {
	f, err := parseFilter(x.r.URL.Query())
	if err != nil {
		return err
	}
	f.states = []state{running}
	list := s.matching(x, f)
	slices.SortFunc(list, func(a, b description) int { return cmp.Compare(b.position(), a.position()) })
	return x.reply(http.StatusOK, list)
}

// position sorts as text in the order of time.
func position(at time.Time, id string) string { return fmt.Sprintf("%020d %s", at.UnixNano(), id) }

// replyPage sends the newest items first, unless the query says otherwise. A page's token is the
// position of its last item, so items that come and go between two pages move no other.
func replyPage[T any](x *exchange, items []T, position func(T) string) error {
	q := x.r.URL.Query()
	limit, err := x.number("limit", defaultPage)
	after, tokenErr := base64.RawURLEncoding.DecodeString(q.Get("nextToken"))
	direction, known := map[string]int{"": -1, "desc": -1, "asc": 1}[q.Get("order")]
	switch {
	case err != nil:
		return err
	case limit == 0 || tokenErr != nil || !known:
		return proto.CodeInvalidRequest.Errorf("cannot read which page is meant").WithHint("give a limit from 1 up, the order asc or desc, and the X-Next-Token of the page before")
	}
	items = slices.DeleteFunc(items, func(item T) bool { return len(after) > 0 && direction*cmp.Compare(position(item), string(after)) <= 0 })
	slices.SortFunc(items, func(a, b T) int { return direction * cmp.Compare(position(a), position(b)) })
	if int64(len(items)) > limit {
		items = items[:limit]
		x.w.Header().Set("X-Next-Token", base64.RawURLEncoding.EncodeToString([]byte(position(items[limit-1]))))
	}
	return x.reply(http.StatusOK, items)
}
