package dialect

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// A handler is what Python's "errors" argument names: it stands in for a byte that
// does not decode, or refuses to.
type handler func(bad byte) (replacement string, ok bool)

func backslashReplace(bad byte) (string, bool) { return fmt.Sprintf(`\x%02x`, bad), true }

func handlerNamed(name string) (handler, error) {
	switch name {
	case "strict":
		return func(byte) (string, bool) { return "", false }, nil
	case "ignore":
		return func(byte) (string, bool) { return "", true }, nil
	case "replace":
		return func(byte) (string, bool) { return string(utf8.RuneError), true }, nil
	case "backslashreplace", "surrogateescape": // JSON cannot carry a lone surrogate
		return backslashReplace, nil
	}
	return nil, raise(classLookup, "unknown error handler name %s", repr(name))
}

// decodeText does what Python's open(encoding=codec, errors=errors).read() does.
func decodeText(data []byte, codec, errors string) (string, error) {
	onError, err := handlerNamed(errors)
	if err != nil {
		return "", err
	}
	var text string
	switch strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(codec)) {
	case "utf8", "u8", "utf":
		text, err = decodeUTF8(data, onError)
	case "utf8sig":
		text, err = decodeUTF8(bytes.TrimPrefix(data, []byte("\ufeff")), onError)
	case "ascii", "usascii":
		text, err = decodeEach("ascii", data, onError, func(p []byte) (rune, int, bool) { return rune(p[0]), 1, p[0] < utf8.RuneSelf })
	case "latin1", "latin", "l1", "iso88591":
		text, err = decodeCharmap(codec, charmap.ISO8859_1, data, onError)
	case "cp1252", "windows1252":
		text, err = decodeCharmap(codec, charmap.Windows1252, data, onError)
	case "utf16":
		text, err = decodeUTF16(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), data)
	case "utf16le":
		text, err = decodeUTF16(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), data)
	case "utf16be":
		text, err = decodeUTF16(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), data)
	default:
		err = raise(classLookup, "unknown encoding: %s (known here: utf-8, utf-8-sig, utf-16, ascii, latin-1, cp1252)", codec)
	}
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"), err
}

func decodeUTF8(data []byte, onError handler) (string, error) {
	if utf8.Valid(data) {
		return string(data), nil
	}
	return decodeEach("utf-8", data, onError, func(p []byte) (rune, int, bool) {
		r, size := utf8.DecodeRune(p)
		return r, size, r != utf8.RuneError || size > 1
	})
}

func decodeCharmap(codec string, table *charmap.Charmap, data []byte, onError handler) (string, error) {
	return decodeEach(codec, data, onError, func(p []byte) (rune, int, bool) {
		r := table.DecodeByte(p[0])
		return r, 1, r != utf8.RuneError
	})
}

func decodeUTF16(codec encoding.Encoding, data []byte) (string, error) {
	text, err := codec.NewDecoder().Bytes(data)
	if err != nil {
		return "", raise(classDecode, "'utf-16' codec can't decode the file: %v", err)
	}
	return string(text), nil
}

func decodeEach(codec string, data []byte, onError handler, next func([]byte) (r rune, size int, ok bool)) (string, error) {
	var text strings.Builder
	text.Grow(len(data))
	for at := 0; at < len(data); {
		r, size, ok := next(data[at:])
		if ok {
			text.WriteRune(r)
		} else if replacement, ok := onError(data[at]); ok {
			text.WriteString(replacement)
		} else {
			return "", raise(classDecode, "'%s' codec can't decode byte 0x%02x in position %d", codec, data[at], at)
		}
		at += size
	}
	return text.String(), nil
}
