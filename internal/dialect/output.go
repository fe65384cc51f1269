package dialect

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Report holds the native fields that are added to a command's reply. Clients ignore them.
type Report struct {
	Outcome   proto.Outcome `json:"outcome,omitempty"`
	LimitsHit []proto.Limit `json:"limits_hit,omitzero"`
	Truncated *bool         `json:"truncated,omitempty"`
	// Notice is the result's sentence on what went wrong, and the session's on its shell.
	Notice string `json:"notice,omitempty"`
}

func reportOf(result *proto.Result) Report {
	notice := result.Message
	if result.Session != nil && !strings.Contains(notice, result.Session.Notice) {
		notice = strings.TrimSpace(notice + " " + result.Session.Notice)
	}
	return Report{
		Outcome:   result.Outcome,
		LimitsHit: append([]proto.Limit{}, result.LimitsHit...),
		Truncated: &result.Truncated,
		Notice:    notice,
	}
}

func stdoutOf(result *proto.Result) string {
	return joinCut(decodeBase64(result.Stdout), decodeBase64(result.StdoutTail), result.StdoutBytes)
}

func stderrOf(result *proto.Result) string {
	return joinCut(decodeBase64(result.Stderr), decodeBase64(result.StderrTail), result.StderrBytes)
}

// decodeBase64 returns the part that decodes, so that output which an agent garbled counts as cut.
func decodeBase64(encoded string) []byte {
	data, _ := base64.StdEncoding.DecodeString(encoded)
	return data
}

// joinCut puts the start and the end of a stream of total bytes together, with a
// notice where bytes are missing. The notice is in the text because these clients show no other field.
func joinCut(head, tail []byte, total int64) string {
	missing := max(total, 0) - int64(len(head)+len(tail))
	if missing <= 0 {
		overlap := min(int64(len(tail)), -missing)
		return escapeInvalid(append(head, tail[overlap:]...))
	}
	return escapeInvalid(head) + cutNotice(missing) + escapeInvalid(tail)
}

func cutNotice(missing int64) string {
	return fmt.Sprintf("\n[bulkhead: %d bytes of output were cut here]\n", missing)
}

var colours = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b[@-_][0-?]*[ -/]*[@-~]`) })

// sessionText is a session's output as this dialect's server would give it.
func (d Dialect) sessionText(output string) string {
	if strings.Contains(output, "\x1b") {
		output = colours().ReplaceAllString(output, "")
	}
	if d == Rocklet {
		return strings.ReplaceAll(strings.TrimSpace(output), "\n", "\r\n")
	}
	return output
}
