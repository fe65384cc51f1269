package dialect

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// Python lets the caller say what becomes of each byte that does not decode, and Go's
// decoders do not tell which those are. So this file goes a character at a time.

// A codec reads the character that p starts with, or says how many bytes are bad.
type codec func(p []byte) (r rune, size int, ok bool)

// A handler is what Python's "errors" argument names. It stands in for bad bytes. Nil refuses them.
type handler func(text, bad []byte) []byte

var handlers = map[string]handler{
	"strict":           nil,
	"ignore":           func(text, _ []byte) []byte { return text },
	"replace":          func(text, _ []byte) []byte { return utf8.AppendRune(text, utf8.RuneError) },
	"backslashreplace": backslashReplace,
	"surrogateescape":  backslashReplace, // JSON cannot carry a lone surrogate
}

func backslashReplace(text, bad []byte) []byte {
	for _, b := range bad {
		text = fmt.Appendf(text, `\x%02x`, b)
	}
	return text
}

// codecNamed returns a codec, and data without the byte order mark that it takes.
func codecNamed(name string, data []byte) (codec, []byte, error) {
	switch strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(name)) {
	case "utf8", "u8", "utf":
		return fromUTF8, data, nil
	case "utf8sig":
		return fromUTF8, bytes.TrimPrefix(data, []byte("\ufeff")), nil
	case "ascii", "usascii":
		return func(p []byte) (rune, int, bool) { return rune(p[0]), 1, p[0] < utf8.RuneSelf }, data, nil
	case "latin1", "latin", "l1", "iso88591":
		return func(p []byte) (rune, int, bool) { return rune(p[0]), 1, true }, data, nil
	case "cp1252", "windows1252":
		return fromCP1252, data, nil
	case "utf16":
		if rest, found := bytes.CutPrefix(data, []byte("\xfe\xff")); found {
			return fromUTF16(binary.BigEndian), rest, nil
		}
		return fromUTF16(binary.LittleEndian), bytes.TrimPrefix(data, []byte("\xff\xfe")), nil
	case "utf16le":
		return fromUTF16(binary.LittleEndian), data, nil
	case "utf16be":
		return fromUTF16(binary.BigEndian), data, nil
	}
	return nil, nil, raise(classLookup, "unknown encoding: %s (known here: utf-8, utf-8-sig, utf-16, ascii, latin-1, cp1252)", name)
}

func fromUTF8(p []byte) (rune, int, bool) {
	r, size := utf8.DecodeRune(p)
	return r, size, r != utf8.RuneError || size > 1
}

func fromCP1252(p []byte) (rune, int, bool) {
	r := charmap.Windows1252.DecodeByte(p[0])
	return r, 1, r != utf8.RuneError
}

func fromUTF16(order binary.ByteOrder) codec {
	return func(p []byte) (rune, int, bool) {
		if len(p) < 2 {
			return 0, 1, false
		}
		r := rune(order.Uint16(p))
		if utf16.IsSurrogate(r) && len(p) >= 4 {
			if pair := utf16.DecodeRune(r, rune(order.Uint16(p[2:]))); pair != utf8.RuneError {
				return pair, 4, true
			}
		}
		return r, 2, !utf16.IsSurrogate(r)
	}
}

// escapeInvalid is how both servers show a command's output.
func escapeInvalid(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	text := make([]byte, 0, len(data))
	for len(data) > 0 {
		r, size, ok := fromUTF8(data)
		if ok {
			text = utf8.AppendRune(text, r)
		} else {
			text = backslashReplace(text, data[:size])
		}
		data = data[size:]
	}
	return string(text)
}

// A Text is a file as Python's open(encoding=..., errors=...).read() gives it. It is
// decoded as it is used, since that can make it four times as long.
type Text struct {
	data    []byte
	next    codec
	onError handler
}

func newText(data []byte, encoding, errors string) (Text, error) {
	next, rest, err := codecNamed(encoding, data)
	if err != nil {
		return Text{}, err
	}
	onError, known := handlers[errors]
	if !known {
		return Text{}, raise(classLookup, "unknown error handler name %s", repr(errors))
	}
	for at := len(data) - len(rest); onError == nil && at < len(data); {
		_, size, ok := next(data[at:])
		if !ok {
			return Text{}, raise(classDecode, "%s codec can't decode byte 0x%02x in position %d", repr(encoding), data[at], at)
		}
		at += size
	}
	return Text{data: rest, next: next, onError: onError}, nil
}

// Pieces yields the text in UTF-8, with each kind of line end as LF. A piece has whole characters.
func (t Text) Pieces(yield func(string) bool) {
	var piece []byte
	var last rune
	for data := t.data; len(data) > 0; {
		r, size, ok := t.next(data)
		switch {
		case !ok:
			piece, r = t.onError(piece, data[:size]), 0
		case r == '\r':
			piece = append(piece, '\n')
		case r != '\n' || last != '\r':
			piece = utf8.AppendRune(piece, r)
		}
		if data, last = data[size:], r; len(piece) >= pieceSize || len(data) == 0 {
			if !yield(string(piece)) {
				return
			}
			piece = piece[:0]
		}
	}
}

// MarshalText returns the whole of it.
func (t Text) MarshalText() ([]byte, error) {
	whole := make([]byte, 0, len(t.data))
	for piece := range t.Pieces {
		whole = append(whole, piece...)
	}
	return whole, nil
}
