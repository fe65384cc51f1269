package render

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

const (
	// textWidth is how much of a command's text a table shows. -o json has the rest.
	textWidth = 100
	// maxIndent keeps a chain of thousands of forks readable.
	maxIndent = 12
)

// A table lines up columns. Unlike text/tabwriter, it does not count colour as width.
type table struct {
	w    io.Writer
	rows [][]styled
}

// table starts a table on stdout, with a heading if one is given.
func (o *Output) table(heading ...string) *table {
	t := &table{w: o.Stdout}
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
