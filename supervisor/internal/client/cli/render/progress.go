package render

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
)

// ProgressPeriod is how often a progress line is worth redrawing.
const ProgressPeriod = 200 * time.Millisecond

// A Progress is one line of stderr that is redrawn in place. Off a terminal it shows nothing.
type Progress struct {
	w     io.Writer
	Live  bool
	drawn atomic.Bool
}

func (o *Output) StartProgress() *Progress { return &Progress{w: o.Stderr, Live: IsTerminal(o.Stderr)} }

func (p *Progress) Show(text string) {
	if p.Live {
		// A line that wraps cannot be drawn over.
		fmt.Fprintf(p.w, "\r%s\x1b[K", human.Cut(human.Escape(text), max(int(TerminalSize(p.w).Cols)-2, 1)))
		p.drawn.Store(true)
	}
}

func (p *Progress) Clear() {
	if p.drawn.Swap(false) {
		fmt.Fprint(p.w, "\r\x1b[K")
	}
}

// A MeteredReader shows how much has passed through it. A request's body is read by another goroutine.
type MeteredReader struct {
	io.Reader
	progress *Progress
	label    string
	Total    atomic.Int64
	shownAt  time.Time
}

func (p *Progress) Meter(label string, r io.Reader) *MeteredReader {
	return &MeteredReader{Reader: r, progress: p, label: label, shownAt: time.Now()}
}

func (m *MeteredReader) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	total := m.Total.Add(int64(n))
	if time.Since(m.shownAt) > ProgressPeriod {
		m.progress.Show(m.label + ": " + human.Size(total))
		m.shownAt = time.Now()
	}
	return n, err
}
