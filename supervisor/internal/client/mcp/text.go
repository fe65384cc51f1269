package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// pageSize is how much output, or of a file or a list, one reply carries: about 4,000 tokens.
	pageSize = 16 << 10
	// maxReply bounds any reply, whatever a sandbox sends.
	maxReply = 3 * pageSize
)

func compactJSON(value any) (string, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSpace(text.String()), err
}

// listing writes one line for each item that fits a page, and counts the rest.
func listing[T any](items []T, none string, line func(T) string) string {
	const maxLine = 1 << 10
	if len(items) == 0 {
		return none
	}
	var text strings.Builder
	for i, item := range items {
		if text.Len() > pageSize {
			fmt.Fprintf(&text, "[%d more are not shown]\n", len(items)-i)
			break
		}
		text.WriteString(human.Cut(human.Escape(line(item)), maxLine) + "\n")
	}
	return text.String()
}

func seconds(n float64) proto.Millis {
	const year = 365 * 24 * 3600
	return proto.MillisOf(time.Duration(min(n, year) * float64(time.Second)))
}

// optional reads text that may be left out.
func optional[T any](text string, parse func(string) (T, error)) (value T, err error) {
	if text == "" {
		return value, nil
	}
	return parse(text)
}

func parseTime(text string) (time.Time, error) { return human.ParseTime(text, time.Now()) }
