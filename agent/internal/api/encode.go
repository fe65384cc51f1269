package api

import (
	"bytes"
	"encoding/base64"
	"io"
	"iter"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/output"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// piece is how much output is encoded at a time. It is a multiple of three, so base64 pads only the last.
const piece = 6 << 10

// replyList sends an array one item at a time, so that a long one is never whole in memory.
func replyList[T any](c *Call, items []T) error { return replyEach(c, slices.Values(items)) }

func replyEach[T any](c *Call, items iter.Seq[T]) error {
	w := c.Stream(mediaJSON, -1)
	separator := "["
	for item := range items {
		if _, err := io.WriteString(w, separator); err != nil {
			return err
		}
		if err := encodeJSON(w, item); err != nil {
			return err
		}
		separator = ","
	}
	if separator == "[" {
		_, err := io.WriteString(w, "[]\n")
		return err
	}
	_, err := io.WriteString(w, "]\n")
	return err
}

// replyWithOutput sends reply, which is or holds result, whose output is still raw bytes.
func replyWithOutput(c *Call, reply any, result *proto.Result) error {
	w := c.Stream(mediaJSON, -1)
	if result == nil {
		return encodeJSON(w, reply)
	}
	return encodeWithOutput(w, reply, result)
}

// encodeWithOutput encodes the first bytes of each stream piece by piece, since JSON can make them six times as long.
func encodeWithOutput(w io.Writer, reply any, result *proto.Result) error {
	first := [2]string{result.Stdout, result.Stderr}
	result.Stdout, result.Stderr = "", ""
	totals := [2]int64{result.StdoutBytes, result.StderrBytes}
	for i, tail := range [2]*string{&result.StdoutTail, &result.StderrTail} {
		switch {
		case result.Encoding == proto.EncodingBase64:
			*tail = base64.StdEncoding.EncodeToString([]byte(*tail))
		case int64(len(first[i])) < totals[i]:
			// Half a character is the cut's doing, not the command's.
			first[i], *tail = output.WholeRunes(first[i]), output.FromRuneStart(*tail)
		}
	}
	var buffer bytes.Buffer
	if err := encodeJSON(&buffer, reply); err != nil {
		return err
	}
	// A quote inside a string is escaped, so these can only be the fields themselves.
	rest := buffer.Bytes()
	for i, opening := range [2]string{`"stdout":"`, `"stderr":"`} {
		end := bytes.Index(rest, []byte(opening)) + len(opening)
		if _, err := w.Write(rest[:end]); err != nil {
			return err
		}
		if err := encodeText(w, first[i], result.Encoding); err != nil {
			return err
		}
		rest = rest[end:]
	}
	_, err := w.Write(rest)
	return err
}

// encodeText writes text as the inside of a JSON string.
func encodeText(w io.Writer, text string, encoding proto.Encoding) error {
	var buffer bytes.Buffer
	for text != "" {
		part := text[:min(len(text), piece)]
		buffer.Reset()
		var encoded []byte
		if encoding == proto.EncodingBase64 {
			buffer.Grow(base64.StdEncoding.EncodedLen(len(part)))
			encoded = base64.StdEncoding.AppendEncode(buffer.AvailableBuffer(), []byte(part))
		} else {
			if len(part) < len(text) {
				part = output.WholeRunes(part)
			}
			if err := encodeJSON(&buffer, part); err != nil {
				return err
			}
			encoded = buffer.Bytes()[len(`"`) : buffer.Len()-len("\"\n")]
		}
		if _, err := w.Write(encoded); err != nil {
			return err
		}
		text = text[len(part):]
	}
	return nil
}
