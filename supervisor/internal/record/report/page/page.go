// Package page writes a report or a diagnosis as one HTML page that needs no network.
//
// All text from a sandbox goes through html/template. The policy in each page's head is a second
// defence: it lets only this package's own style and script run, and lets nothing be fetched.
// That is also why sizes are attributes of SVG elements, and never inline styles.
package page

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/report"
)

var (
	//go:embed *.html
	sources embed.FS
	//go:embed page.css
	style string
	//go:embed page.js
	script string
)

// templates are parsed on first use, since most supervisors are never asked for a page.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) },
		"script": func() template.JS { return template.JS(script) },
		"policy": func() string {
			return fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; img-src data:; base-uri 'none'; form-action 'none'", hashOf(style), hashOf(script))
		},
		"text":    text,
		"escape":  human.Escape,
		"phrases": phrases,
		"count":   count,
		"percent": human.Percent,
		"amount":  human.Amount,
		"causes":  human.Causes,
		"faults":  func(sum proto.ReportTotals) int { return sum.Sandboxes - sum.None },
		"date":    date,
		"clock":   func(t time.Time) string { return t.UTC().Format(time.TimeOnly) },
		"between": func(from, to time.Time) string { return human.Duration(to.Sub(from)) },
	}).ParseFS(sources, "*.html"))
})

func hashOf(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// WriteReport writes the page of many sandboxes. A row opens its sandbox's view, if that is among views, which may hold nils.
func WriteReport(w io.Writer, q proto.ReportQuery, r *proto.Report, views []*View) error {
	return templates().ExecuteTemplate(w, "report.html", newFleet(q, r, views))
}

// WriteSandbox writes the page of one sandbox.
func WriteSandbox(w io.Writer, detail *report.Detail) error {
	return templates().ExecuteTemplate(w, "sandbox.html", newView(detail, fullDetail))
}

// text puts a sandbox's text on one line, and spells out the characters that could hide or reorder it.
func text(s string) string { return human.Escape(strings.Join(strings.Fields(s), " ")) }

// A phrase is a part of a sentence.
type phrase struct {
	Text   string
	IsCode bool
}

// phrases splits a sentence at the backquotes around its commands. One with a stray backquote stays whole.
func phrases(sentence string) []phrase {
	parts := strings.Split(text(sentence), "`")
	if len(parts)%2 == 0 {
		return []phrase{{Text: text(sentence)}}
	}
	split := make([]phrase, len(parts))
	for i, part := range parts {
		split[i] = phrase{part, i%2 == 1}
	}
	return split
}

// count writes a number with its thousands apart.
func count(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// date is in UTC, because a page is passed between people in different zones.
func date(t time.Time) string { return t.UTC().Format(time.DateTime) }
