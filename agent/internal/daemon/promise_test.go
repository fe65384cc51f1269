package daemon

import (
	"regexp"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/internal/promise"
)

// A supervisor starts old containers with a new agent, so even the flags that only it passes must stay.
func TestPromisedFlags(t *testing.T) {
	var help strings.Builder
	_, _ = ParseFlags([]string{"--help"}, &help) // the error says that help was asked for
	var lines []string
	for _, match := range regexp.MustCompile(`(?m)^  (?:bulkhead-agent )?(--[a-z-]+|[a-z]+ )`).FindAllStringSubmatch(help.String(), -1) {
		lines = append(lines, "bulkhead-agent "+strings.TrimSpace(match[1]))
	}
	promise.Keep(t, "agent.txt", lines)
}
