package dialect

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Invalid lists what is wrong with a body, in the form of FastAPI's status 422.
type Invalid []Problem

// A Problem is one thing wrong with a body.
type Problem struct {
	Type     string          `json:"type"`
	Location []string        `json:"loc"`
	Message  string          `json:"msg"`
	Input    json.RawMessage `json:"input"`
}

func (v Invalid) Error() string {
	texts := make([]string, len(v))
	for i, problem := range v {
		texts[i] = strings.Join(problem.Location, ".") + ": " + problem.Message
	}
	return strings.Join(texts, "; ")
}

// A Body is a JSON request, read as leniently as pydantic does: unknown fields are
// ignored, null means the default, and "2" and "false" pass as a number and a boolean.
// Its getters collect problems for Err.
type Body struct {
	fields   map[string]json.RawMessage
	problems Invalid
}

// ParseBody reads a JSON object. It refuses bytes that are not UTF-8, which decoding would change unseen.
func ParseBody(data []byte) (*Body, error) {
	var b Body
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &b.fields); err != nil || b.fields == nil || !utf8.Valid(data) {
		return nil, Invalid{{Type: "json_invalid", Location: []string{"body"}, Message: "Input should be a JSON object, in UTF-8"}}
	}
	return &b, nil
}

// Err returns the problems found so far, if any.
func (b *Body) Err() error {
	if len(b.problems) == 0 {
		return nil
	}
	return b.problems
}

// Has reports whether the field is there and not null.
func (b *Body) Has(name string) bool {
	raw, ok := b.fields[name]
	return ok && string(raw) != "null"
}

// Reject records a problem with a field.
func (b *Body) Reject(name, kind, message string) {
	const echoLimit = 256
	input := b.fields[name]
	if len(input) > echoLimit {
		input = nil
	}
	b.problems = append(b.problems, Problem{Type: kind, Location: []string{"body", name}, Message: message, Input: input})
}

// Require records a problem for each field that is missing.
func (b *Body) Require(names ...string) {
	for _, name := range names {
		if !b.Has(name) {
			b.Reject(name, "missing", "Field required")
		}
	}
}

func field[T any](b *Body, name string, fallback T, kind, want string) T {
	if !b.Has(name) {
		return fallback
	}
	var value T
	if json.Unmarshal(b.fields[name], &value) != nil {
		b.Reject(name, kind, "Input should be "+want)
	}
	return value
}

// String reads a text field.
func (b *Body) String(name, fallback string) string {
	return field(b, name, fallback, "string_type", "a valid string")
}

// Strings reads a list of texts.
func (b *Body) Strings(name string) []string {
	return field[[]string](b, name, nil, "list_type", "a valid list of strings")
}

// Map reads an object of texts. It is nil only if the field is absent or null.
func (b *Body) Map(name string) map[string]string {
	return field[map[string]string](b, name, nil, "dict_type", "a valid dictionary of strings")
}

// Choice reads one of the allowed texts, the first of which is the default.
func (b *Body) Choice(name string, allowed ...string) string {
	var value string
	if !b.Has(name) {
		return allowed[0]
	}
	if json.Unmarshal(b.fields[name], &value) != nil || !slices.Contains(allowed, value) {
		b.Reject(name, "literal_error", fmt.Sprintf("Input should be '%s'", strings.Join(allowed, "' or '")))
	}
	return value
}

func (b *Body) scalar(name string) string {
	return strings.TrimSpace(strings.Trim(string(b.fields[name]), `"`))
}

// Bool reads a flag, which is false by default.
func (b *Body) Bool(name string) bool {
	if !b.Has(name) {
		return false
	}
	value, ok := ParseBool(b.scalar(name))
	if !ok {
		b.Reject(name, "bool_parsing", "Input should be a valid boolean")
	}
	return value
}

// ParseBool reads the spellings that pydantic takes.
func ParseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "t", "yes", "y", "on", "1":
		return true, true
	case "false", "f", "no", "n", "off", "0":
		return false, true
	}
	return false, false
}

// Number reads a number that is not negative.
func (b *Body) Number(name string, fallback float64) float64 {
	if !b.Has(name) {
		return fallback
	}
	value, err := strconv.ParseFloat(b.scalar(name), 64)
	if err != nil || math.IsNaN(value) || value < 0 {
		b.Reject(name, "float_parsing", "Input should be a valid number, zero or more")
		return fallback
	}
	return value
}

// Seconds reads a time limit. Zero means none.
func (b *Body) Seconds(name string, fallback float64) proto.Millis {
	const year = 365 * 24 * 3600
	return proto.Millis(math.Ceil(min(b.Number(name, fallback), year) * 1000))
}
