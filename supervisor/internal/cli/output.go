package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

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

func (a *app) printJSON(value any) error { return a.encode(value, "  ") }

// printJSONLine writes one item of a list that is followed.
func (a *app) printJSONLine(value any) error { return a.encode(value, "") }

func (a *app) encode(value any, indent string) error {
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	return encoder.Encode(value)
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

// A style is the parameter of an ANSI escape sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

// A styled is text that has a style where it can be shown.
type styled struct {
	style style
	text  string
}

// of escapes text, so that the only sequences that reach a terminal are ours.
func (s style) of(text string) styled { return styled{s, human.Escape(text)} }

// on returns the text as it is to be written to w.
func (s styled) on(w io.Writer) string { return s.render(s.style != plain && takesColour(w)) }

func (s styled) render(colour bool) string {
	if !colour || s.style == plain {
		return s.text
	}
	return "\x1b[" + string(s.style) + "m" + s.text + "\x1b[0m"
}

func takesColour(w io.Writer) bool {
	return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && isTerminal(w)
}

// A table lines up columns. Unlike text/tabwriter, it does not count colour as width.
type table struct {
	w    io.Writer
	rows [][]styled
}

// table starts a table on stdout, with a heading if one is given.
func (a *app) table(heading ...string) *table {
	t := &table{w: a.stdout}
	if len(heading) > 0 {
		t.rows = [][]styled{nil}
		for _, title := range heading {
			t.rows[0] = append(t.rows[0], bold.of(title))
		}
	}
	return t
}

// row adds a row. A cell is a styled, or any value, which is printed and escaped. An empty one shows a dash.
func (t *table) row(cells ...any) {
	row := make([]styled, len(cells))
	for i, cell := range cells {
		text, ok := cell.(styled)
		if !ok {
			text = plain.of(fmt.Sprint(cell))
		}
		row[i] = styled{text.style, cmp.Or(text.text, "-")}
	}
	t.rows = append(t.rows, row)
}

// field adds a labelled value to a table with no heading, unless the value is empty.
func (t *table) field(label string, value any) {
	if text, ok := value.(styled); ok && text.text != "" || !ok && fmt.Sprint(value) != "" {
		t.row(bold.of(label+":"), value)
	}
}

func (t *table) flush() error {
	widths := map[int]int{}
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell.text))
		}
	}
	colour := takesColour(t.w)
	var out strings.Builder
	for _, row := range t.rows {
		for i, cell := range row {
			out.WriteString(cell.render(colour))
			if i < len(row)-1 {
				out.WriteString(strings.Repeat(" ", 2+widths[i]-utf8.RuneCountInString(cell.text)))
			}
		}
		out.WriteByte('\n')
	}
	_, err := io.WriteString(t.w, out.String())
	return err
}

// clock writes t in the local zone, in a form that every time flag reads back.
func clock(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// span writes a length of time in its largest unit, such as "45s" or "3d".
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d.Round(time.Minute)/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d.Round(time.Hour)/time.Hour)
	}
	return fmt.Sprintf("%dd", d.Round(day)/day)
}
