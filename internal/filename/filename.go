// Package filename carries file names that are not UTF-8 through JSON, which holds only text.
//
// Each byte B that is no part of a character is written as the private-use character U+10FE00+B.
// So is each byte of a name's own characters in that range, which keeps any two names apart.
package filename

import (
	"strings"
	"unicode/utf8"
)

const base = 0x10FE00

func standsForByte(r rune) bool { return r >= base+0x80 && r <= base+0xFF }

// Encode returns a name or path as valid UTF-8. Nearly every name is returned as it is.
func Encode(name string) string {
	var text strings.Builder
	for len(name) > 0 {
		r, size := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError && size == 1 || standsForByte(r) {
			r, size = base+rune(name[0]), 1
		}
		text.WriteRune(r)
		name = name[size:]
	}
	return text.String()
}

// Decode undoes [Encode]. It leaves bytes that are not UTF-8 as they are, so a caller may send either form.
func Decode(text string) string {
	var name strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if standsForByte(r) {
			name.WriteByte(byte(r - base))
		} else {
			name.WriteString(text[:size])
		}
		text = text[size:]
	}
	return name.String()
}
