package logs

import (
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Limits of a query.
const (
	maxTerms   = 32
	maxContext = 100
	maxLast    = 100_000
)

// A Query is a search that has been checked. It serves one search at a time.
type Query struct {
	proto.LogQuery
	logs     []proto.LogName
	keywords []keyword
	filters  []filter
	// folded and values are reused from line to line.
	folded []byte
	values [][]byte
}

// ParseQuery checks q and prepares it.
func ParseQuery(q proto.LogQuery) (*Query, error) {
	switch {
	case len(q.Keywords)+len(q.Filters) > maxTerms:
		return nil, proto.CodeInvalidRequest.Errorf("cannot search with more than %d keywords and filters", maxTerms)
	case q.Context > maxContext:
		return nil, proto.CodeInvalidRequest.Errorf("cannot show more than %d lines of context", maxContext).WithHint("download the log instead")
	case q.Last > maxLast:
		return nil, proto.CodeInvalidRequest.Errorf("cannot keep more than the last %d matches", maxLast).WithHint("leave the number out to get all")
	}
	if err := query.CheckPeriod(q.Since, q.Until); err != nil {
		return nil, err
	}
	parsed := &Query{LogQuery: q}
	for _, text := range q.Logs {
		name, err := parseLogName(text)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(parsed.logs, name) {
			parsed.logs = append(parsed.logs, name)
		}
	}
	if parsed.logs == nil {
		parsed.logs = allLogs
	}
	for _, text := range q.Keywords {
		k, err := parseKeyword(text)
		if err != nil {
			return nil, err
		}
		parsed.keywords = append(parsed.keywords, k)
	}
	for _, text := range q.Filters {
		f, err := parseFilter(text)
		if err != nil {
			return nil, err
		}
		parsed.filters = append(parsed.filters, f)
	}
	return parsed, nil
}

// rockNames are what ROCK calls the logs that it has under other names.
var rockNames = map[proto.LogName]proto.LogName{"rocklet.log": proto.LogAgent, "rocklet_uvicorn.log": proto.LogConsole}

// parseLogName takes a log's name with or without its ending.
func parseLogName(text string) (proto.LogName, error) {
	name := proto.LogName(strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), ".log") + ".log")
	if ours, known := rockNames[name]; known {
		return ours, nil
	}
	if !slices.Contains(allLogs, name) {
		return "", proto.CodeLogNotFound.Errorf("there is no log named %.200q", text).
			WithHint("use command.log, access.log, agent.log, console.log or supervisor.log")
	}
	return name, nil
}

func (q *Query) covers(t time.Time) bool {
	return !t.Before(q.Since) && (q.Until.IsZero() || !t.After(q.Until))
}

// matches puts the cheap tests first.
func (q *Query) matches(line []byte) bool {
	if len(q.keywords) > 0 {
		q.folded = appendFolded(q.folded[:0], line)
	}
	for _, k := range q.keywords {
		if !k.mayMatch(q.folded) {
			return false
		}
	}
	for _, f := range q.filters {
		if !f.passes(line) {
			return false
		}
	}
	if t, ok := lineTime(line); !ok || !q.covers(t) {
		return false
	}
	if len(q.keywords) > 0 {
		q.values = appendValues(q.values[:0], line)
	}
	for _, k := range q.keywords {
		if !slices.ContainsFunc(q.values, k.matches) {
			return false
		}
	}
	return true
}

// Reads reports whether the query looks at a log.
func (q *Query) Reads(log proto.LogName) bool { return slices.Contains(q.logs, log) }
