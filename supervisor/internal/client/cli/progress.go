package cli

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
)

// progressPeriod is how often a progress line is worth redrawing.
const progressPeriod = 200 * time.Millisecond

// A progress is one line of stderr that is redrawn in place. Off a terminal it shows nothing.
type progress struct {
	app   *app
	live  bool
	drawn atomic.Bool
}

func (a *app) progress() *progress { return &progress{app: a, live: isTerminal(a.stderr)} }

func (p *progress) show(text string) {
	if p.live {
		// A line that wraps cannot be drawn over.
		fmt.Fprintf(p.app.stderr, "\r%s\x1b[K", human.Cut(human.Escape(text), max(int(p.app.windowSize().Cols)-2, 1)))
		p.drawn.Store(true)
	}
}

func (p *progress) clear() {
	if p.drawn.Swap(false) {
		fmt.Fprint(p.app.stderr, "\r\x1b[K")
	}
}

// A meteredReader shows how much has passed through it. A request's body is read by another goroutine.
type meteredReader struct {
	io.Reader
	progress *progress
	label    string
	total    atomic.Int64
	shownAt  time.Time
}

func (p *progress) meter(label string, r io.Reader) *meteredReader {
	return &meteredReader{Reader: r, progress: p, label: label, shownAt: time.Now()}
}

func (m *meteredReader) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	total := m.total.Add(int64(n))
	if time.Since(m.shownAt) > progressPeriod {
		m.progress.show(m.label + ": " + human.Size(total))
		m.shownAt = time.Now()
	}
	return n, err
}
