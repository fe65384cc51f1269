package human

import (
	"bytes"
	"fmt"
	"unicode"
)

// EscapeJSON makes encoded JSON safe for a terminal, with the same meaning. It spells out
// the control characters and direction marks that an encoder leaves as they are.
func EscapeJSON(encoded []byte) []byte {
	hidden := func(r rune) bool { return r >= 0x7f && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) }
	if !bytes.ContainsFunc(encoded, hidden) {
		return encoded
	}
	var safe bytes.Buffer
	for _, r := range string(encoded) {
		if hidden(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.Bytes()
}
