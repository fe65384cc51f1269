// Package render writes results as JSON, or as tables and text for people. It makes no
// request, and it escapes all text from a sandbox that it lays out.
package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// ShowError tells a person of a failure: the cause, then the next step.
func (o *Output) ShowError(err *proto.Error) {
	fmt.Fprintf(o.Stderr, "%s %s\n", red.of("bulkhead:").on(o.Stderr), human.Escape(err.Message))
	if err.Hint != "" {
		o.ShowHint(err.Hint)
	}
}

func (o *Output) ShowHint(next string) {
	fmt.Fprintln(o.Stderr, bold.of("hint:").on(o.Stderr), human.Escape(next))
}

// A Format is who the output is for.
type Format string

const (
	FormatTable Format = "table"
	FormatJSON  Format = "json"
)

// An Output is where a verb's results and notes go.
type Output struct {
	Stdout, Stderr io.Writer
	Format         Format
}

// JSON reports whether -o json was given.
func (o *Output) JSON() bool { return o.Format == FormatJSON }

// Print writes a verb's result: value for a program, or what forPeople writes.
func (o *Output) Print(value any, forPeople func() error) error {
	if o.JSON() {
		return o.PrintJSON(value)
	}
	return forPeople()
}

// PrintQuietly is Print for a verb that prints nothing without -o json.
func (o *Output) PrintQuietly(value any) error { return o.Print(value, func() error { return nil }) }

func (o *Output) PrintJSON(value any) error { return o.encode(value, "  ") }

// PrintJSONLine writes one item of a list that is followed.
func (o *Output) PrintJSONLine(value any) error { return o.encode(value, "") }

func (o *Output) encode(value any, indent string) error {
	text, err := marshal(value, indent)
	if err == nil {
		_, err = o.Stdout.Write(text)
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

// Say writes one line of a result for people. Control characters in it are escaped.
func (o *Output) Say(format string, args ...any) error {
	_, err := fmt.Fprintln(o.Stdout, human.Escape(fmt.Sprintf(format, args...)))
	return err
}

// Notef writes one line to stderr, about something that is not the result. Control characters in it are escaped.
func (o *Output) Notef(format string, args ...any) {
	fmt.Fprintln(o.Stderr, yellow.of("bulkhead:").on(o.Stderr), human.Escape(fmt.Sprintf(format, args...)))
}
