package rockapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	defaultPageSize = 500
	maxPageSize     = 2000
)

type page struct {
	outcome
	Items   []*status `json:"items"`
	Total   int       `json:"total"`
	HasMore bool      `json:"has_more"`
}

func (s *server) list(r request) (any, error) {
	filters := r.URL.Query()
	number, errNumber := takeCount(filters, "page", 1, math.MaxInt32/maxPageSize)
	size, errSize := takeCount(filters, "page_size", defaultPageSize, maxPageSize)
	if err := cmp.Or(errNumber, errSize); err != nil {
		return nil, err
	}
	boxes, err := r.native.Sandboxes(r.Context(), proto.SandboxQuery{})
	if err != nil {
		return nil, typed(err)
	}
	items := []*status{}
	for i := range boxes {
		if item := s.statusOf(&boxes[i]); item.State.active() && item.matches(filters) {
			items = append(items, item)
		}
	}
	from, to := min((number-1)*size, len(items)), min(number*size, len(items))
	return page{Items: items[from:to], Total: len(items), HasMore: to < len(items)}, nil
}

// takeCount reads a number and removes it from the query, which leaves the filters.
func takeCount(query url.Values, name string, fallback, most int) (int, error) {
	text := query.Get(name)
	query.Del(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > most {
		return 0, invalid("query", name, fmt.Sprintf("Input should be a whole number from 1 to %d", most))
	}
	return n, nil
}

// matches compares fields, by their names on the wire, with the filters' values.
func (s *status) matches(filters url.Values) bool {
	if len(filters) == 0 {
		return true
	}
	var fields map[string]json.RawMessage
	if encoded, err := json.Marshal(s); err != nil || json.Unmarshal(encoded, &fields) != nil {
		return false
	}
	for name := range filters {
		var text string
		if json.Unmarshal(fields[name], &text) == nil {
			if text != filters.Get(name) {
				return false
			}
		} else if !strings.EqualFold(string(fields[name]), filters.Get(name)) { // Python writes True
			return false
		}
	}
	return true
}

type batch struct {
	outcome
	Statuses []*status `json:"statuses"`
}

// batch leaves out the ids that it does not know.
func (s *server) batch(r request) (any, error) {
	r.body.Require("sandbox_ids")
	ids := r.body.Strings("sandbox_ids")
	if len(ids) > maxPageSize {
		r.body.Reject("sandbox_ids", "too_long", fmt.Sprintf("List should have at most %d items", maxPageSize))
	}
	if err := r.body.Err(); err != nil {
		return nil, err
	}
	found := batch{Statuses: []*status{}}
	for _, id := range ids {
		box, err := r.native.Sandbox(id).Status(r.Context())
		switch {
		case err == nil:
			found.Statuses = append(found.Statuses, s.statusOf(box))
		case !errors.Is(err, proto.CodeSandboxNotFound) && !errors.Is(err, proto.CodeInvalidRequest):
			return nil, typed(err)
		}
	}
	return found, nil
}
