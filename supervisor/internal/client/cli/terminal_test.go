package cli

import (
	"strings"
	"testing"
	"unicode"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestTheRecordNeverReachesATerminalRaw(t *testing.T) {
	const text = "a\x1b[2J\r\u009b\u202eb"
	finding := proto.Finding{
		Cause: text, Summary: text, Evidence: []string{text}, Suspects: []proto.Suspect{{ID: text, Command: text, Why: text}}, Next: text, Advice: text,
	}
	record := proto.LogRecord{Sandbox: text, Log: text, Level: text, CommandID: text, Message: text, Command: text, Result: &proto.Result{Stdout: text}}
	event := proto.Event{Type: text, Who: text, Message: text}
	for command, reply := range map[string]any{
		"diagnose box":         proto.Diagnosis{Summary: text, Findings: []proto.Finding{finding, finding}, Warnings: []string{text}},
		"log search --all":     record,
		"log search box --raw": record,
		"log tail box":         record,
		"events box":           []proto.Event{event},
		"events box --follow":  event,
		"top":                  []proto.Sample{{Sandbox: text}},
	} {
		got := invoke(canned(t, reply).url, strings.Fields(command)...)
		raw := strings.ContainsFunc(got.stdout+got.stderr, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) })
		if raw || got.status != 0 || !strings.Contains(got.stdout, "[2J") {
			t.Errorf("%s: %+q", command, []any{got.stdout, got.stderr})
		}
	}
}
