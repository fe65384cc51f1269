package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	defaultEntries = 30
	maxEntries     = 200
	maxFindings    = 5
)

func (t *toolbox) addRecordTools() {
	add(t, "diagnose", reads, `Say why a sandbox or a command in it failed: the cause, whose fault it was, the evidence, the suspect commands and a next step.
Evidence is fact, and suspects are inference. It works on a sandbox that is stopped, crashed or removed.`, t.diagnose)
	add(t, "history", reads, "List the latest calls made on a sandbox, newest first, with what became of each.", t.history)
	add(t, "search_logs", reads, "Search a sandbox's logs of commands, requests and resource pressure. The latest matches come newest first.", t.searchLogs)
}

type diagnoseInput struct {
	target
	At string `json:"at,omitempty" jsonschema:"when the failure was seen: RFC 3339, or how long ago, such as 10m"`
}

func (t *toolbox) diagnose(ctx context.Context, in diagnoseInput) (string, error) {
	at, err := optional(in.At, parseTime)
	if err != nil {
		return "", err
	}
	diagnosis, err := t.box(in.target).Diagnose(ctx, proto.DiagnoseQuery{At: at})
	if err != nil {
		return "", err
	}
	diagnosis.Samples = nil // they are for drawing, and the evidence has the figures that matter
	diagnosis.Findings = diagnosis.Findings[:min(len(diagnosis.Findings), maxFindings)]
	for i := range diagnosis.Findings {
		if finding := &diagnosis.Findings[i]; finding.Step != nil {
			finding.Next, finding.Advice, finding.Step = t.hintText(finding.Step, "", diagnosis.Sandbox), "", nil
		}
	}
	return compactJSON(diagnosis)
}

// A window is the part of a record to read.
type window struct {
	target
	Since string `json:"since,omitempty" jsonschema:"leave out what came before: RFC 3339, or how long ago, such as 30m"`
	Until string `json:"until,omitempty" jsonschema:"leave out what came after"`
	Last  int    `json:"last,omitempty" jsonschema:"how many entries to return; default 30, at most 200"`
}

func (w window) query() (proto.TimelineQuery, error) {
	since, errSince := optional(w.Since, parseTime)
	until, errUntil := optional(w.Until, parseTime)
	return proto.TimelineQuery{Since: since, Until: until, Last: min(cmp.Or(max(w.Last, 0), defaultEntries), maxEntries)}, cmp.Or(errSince, errUntil)
}

type historyInput struct {
	window
	Kinds []string `json:"kinds,omitempty" jsonschema:"keep only these: lifecycle, exec, command, session, file, port, inspect"`
}

func (t *toolbox) history(ctx context.Context, in historyInput) (string, error) {
	q, err := in.query()
	if err != nil {
		return "", err
	}
	q.Kinds = in.Kinds
	calls, err := t.box(in.target).History(ctx, q)
	slices.Reverse(calls)
	return listing(calls, "No call matches.", func(call proto.Call) string {
		end := string(call.State)
		if call.Result != nil {
			end = call.Result.ID + " " + outcomeLine(call.Result)
		} else if call.Error != nil {
			end = call.Error.Message
		}
		return fmt.Sprintf("%s %s: %s => %s", call.Time.Format(time.RFC3339), call.Kind, human.Cut(call.Summary, 300), end)
	}), err
}

type searchInput struct {
	window
	Keywords []string `json:"keywords,omitempty" jsonschema:"regular expressions that must all match, in any case"`
	Filters  []string `json:"filters,omitempty" jsonschema:"comparisons of fields, such as level=ERROR or status>=500"`
	Logs     []string `json:"logs,omitempty" jsonschema:"keep only these: command.log, access.log, agent.log, console.log, supervisor.log"`
}

func (t *toolbox) searchLogs(ctx context.Context, in searchInput) (string, error) {
	span, err := in.query()
	if err != nil {
		return "", err
	}
	q := proto.LogQuery{Keywords: in.Keywords, Filters: in.Filters, Logs: in.Logs, Since: span.Since, Until: span.Until, Last: span.Last}
	var lines []string
	for match, err := range t.box(in.target).SearchLogs(ctx, q) {
		if err != nil {
			return "", err
		}
		lines = append(lines, logLine(match.LogRecord))
	}
	slices.Reverse(lines)
	return listing(lines, "Nothing matches.", func(line string) string { return line }), nil
}

func logLine(record proto.LogRecord) string {
	line := fmt.Sprintf("%s %s %s: %s", record.Time.Format(time.RFC3339), record.Level, record.Log, record.Message)
	if record.Path != "" {
		line += fmt.Sprintf(" | %s %s %d", record.Method, record.Path, record.Status)
	}
	if record.Command != "" {
		line += " | " + record.CommandID + " " + human.Cut(record.Command, 300)
	}
	if result := record.Result; result != nil {
		line += " | " + outcomeLine(result) + " | " + result.Stderr + result.Stdout
	}
	return line
}
