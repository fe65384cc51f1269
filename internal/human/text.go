package human

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Escape makes a sandbox's text safe for one line of a terminal: control
// characters, direction marks and bytes that are not UTF-8 are spelled out.
func Escape(text string) string {
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&safe, `\x%02x`, text[0])
		case unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			safe.WriteRune(r)
		}
		text = text[size:]
	}
	return safe.String()
}

// Cut shortens text to about limit bytes, on a character's edge, and marks the cut.
func Cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit] + "…"
}

// Quote joins words so that a shell reads them back unchanged.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if word == "" || strings.ContainsFunc(word, needsQuotes) || i == 0 && strings.Contains(word, "=") {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-./:=@%+,", r)
}

// CommandText is req's command as a person would type it, cut to fit a log line.
func CommandText(req *proto.ExecRequest) string {
	const limit = 1 << 10
	if req.NoRecord {
		return proto.NotRecorded
	}
	if len(req.Argv) == 0 {
		return Cut(req.Script, limit)
	}
	// Each word takes at least a byte, so the later ones are past the cut.
	return Cut(Quote(req.Argv[:min(len(req.Argv), limit)]...), limit)
}
