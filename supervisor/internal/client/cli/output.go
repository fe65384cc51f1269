package cli

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
)

// A format is who the output is for.
type format string

const (
	formatTable format = "table"
	formatJSON  format = "json"
)

func (a *app) json() bool { return a.format == formatJSON }

// print writes a verb's result: value for a program, or what forPeople writes.
func (a *app) print(value any, forPeople func() error) error {
	if a.json() {
		return a.printJSON(value)
	}
	return forPeople()
}

// printQuietly is print for a verb whose success tells a person enough.
func (a *app) printQuietly(value any) error { return a.print(value, func() error { return nil }) }

func (a *app) printJSON(value any) error { return a.encode(value, "  ") }

// printJSONLine writes one item of a list that is followed.
func (a *app) printJSONLine(value any) error { return a.encode(value, "") }

func (a *app) encode(value any, indent string) error {
	text, err := marshal(value, indent)
	if err == nil {
		_, err = a.stdout.Write(text)
	}
	return err
}

// marshal returns JSON that ends in a newline, and that is safe to show on a terminal.
func marshal(value any, indent string) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return human.EscapeJSON(text.Bytes()), err
}

// say writes one line of a result for people. Control characters in it are escaped.
func (a *app) say(format string, args ...any) error {
	_, err := fmt.Fprintln(a.stdout, human.Escape(fmt.Sprintf(format, args...)))
	return err
}

// notef writes one line to stderr, about something that is not the result. Control characters in it are escaped.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.stderr, yellow.of("bulkhead:").on(a.stderr), human.Escape(fmt.Sprintf(format, args...)))
}
