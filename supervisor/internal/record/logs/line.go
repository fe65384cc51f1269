package logs

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"iter"
	"time"
)

// Decoding a record takes several microseconds, which a search over millions cannot
// afford. These functions read a stored line in place. They rely on encode's layout, and
// on the fact that a quote inside a JSON string always follows a backslash.

var (
	linePrefix = []byte(`{"time":"`)
	gapKey     = []byte(`,"gap":{`)
)

// lineTime is a record's time. It fails for the damage that a power cut can leave in a file.
func lineTime(line []byte) (t time.Time, ok bool) {
	rest, found := bytes.CutPrefix(line, linePrefix)
	end := bytes.IndexByte(rest, '"')
	if !found || end < 0 || bytes.IndexByte(line, 0) >= 0 {
		return t, false
	}
	err := t.UnmarshalText(rest[:end])
	return t, err == nil
}

// isGap looks only at the end of the line, since the gap is a record's last field and
// the only object that can be that short.
func isGap(line []byte) bool {
	const longest = len(`,"gap":{"records":9223372036854775807,"bytes":9223372036854775807}}`)
	return bytes.HasSuffix(line, []byte("}}")) && bytes.Contains(line[max(len(line)-longest, 0):], gapKey)
}

// cutScalar splits off the string, number or boolean that text starts with.
func cutScalar(text []byte) (value, rest []byte) {
	if len(text) == 0 || text[0] != '"' {
		end := 0
		for end < len(text) && text[end] != ',' && text[end] != '}' && text[end] != ']' {
			end++
		}
		return text[:end], text[end:]
	}
	for end := 1; end < len(text); end++ {
		switch text[end] {
		case '\\':
			end++
		case '"':
			return text[:end+1], text[end+1:]
		}
	}
	return nil, nil
}

// unquote is the text of a scalar. It is nil for null.
func unquote(value []byte) []byte {
	switch {
	case len(value) == 0 || value[0] == 'n':
		return nil
	case value[0] != '"':
		return value
	case bytes.IndexByte(value, '\\') < 0:
		return value[1 : len(value)-1]
	}
	var text string
	if json.Unmarshal(value, &text) != nil {
		return nil
	}
	return []byte(text)
}

// fieldValues yields each value of the field whose key, such as `"status":`, is given, at
// any depth. An array gives its elements.
func fieldValues(line, key []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for {
			// The search leaves out the key's opening quote, since a line has many quotes.
			i := bytes.Index(line, key[1:])
			if i < 0 {
				return
			}
			isKey := i >= 2 && line[i-1] == '"' && (line[i-2] == ',' || line[i-2] == '{')
			if line = line[i+len(key)-1:]; !isKey {
				continue
			}
			rest, isArray := bytes.CutPrefix(line, []byte("["))
			for more := true; more; more = more && isArray {
				var value []byte
				value, rest = cutScalar(rest)
				if text := unquote(value); text != nil && !yield(text) {
					return
				}
				rest, more = bytes.CutPrefix(rest, []byte(","))
			}
		}
	}
}

// appendValues appends what keywords are matched against: the record's values, without
// those that are empty or only give its position.
func appendValues(values [][]byte, line []byte) [][]byte {
	var key []byte
	for len(line) > 0 {
		switch line[0] {
		case '{', '}', '[', ']', ',', ':':
			line = line[1:]
			continue
		}
		var value []byte
		if value, line = cutScalar(line); len(line) > 0 && line[0] == ':' {
			key = value
			continue
		}
		switch string(key) {
		case `"time"`, `"boot"`, `"seq"`, `"log"`, `"sandbox"`, `"run_id"`:
		default:
			if value = unquote(value); len(value) > 0 {
				values = append(values, value)
			}
		}
	}
	return values
}

// appendFolded appends text with bit 0x20 set in every byte. That makes ASCII letters
// lower case, eight at a time. It confuses some other bytes too, which only makes a search
// run the full match on more lines.
func appendFolded(folded, text []byte) []byte {
	for ; len(text) >= 8; text = text[8:] {
		folded = binary.LittleEndian.AppendUint64(folded, binary.LittleEndian.Uint64(text)|0x2020202020202020)
	}
	for _, b := range text {
		folded = append(folded, b|0x20)
	}
	return folded
}
