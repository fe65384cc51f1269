package render

import (
	"io"
	"os"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
)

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
	return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && IsTerminal(w)
}
