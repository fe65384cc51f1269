package service

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"

	"github.com/coreos/go-systemd/v22/journal"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
)

// Logger writes to stderr: JSON if asked, and otherwise lines that start with their message.
func Logger(level slog.Level, asJSON bool) *slog.Logger {
	if asJSON {
		return slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	}
	journaled, _ := journal.StderrIsJournalStream() // An error counts as no.
	return slog.New(newLineHandler(os.Stderr, level, journaled))
}

// A lineHandler lets slog's text handler write the attributes, and puts the rest in front.
type lineHandler struct {
	slog.Handler
	*lineWriter
}

type lineWriter struct {
	out io.Writer
	// journaled lines leave the time to the journal, and give it their level as a priority.
	journaled bool

	mu    sync.Mutex
	attrs bytes.Buffer
}

func newLineHandler(out io.Writer, level slog.Level, journaled bool) lineHandler {
	w := &lineWriter{out: out, journaled: journaled}
	onlyAttrs := func(groups []string, a slog.Attr) slog.Attr {
		if len(groups) == 0 && (a.Key == slog.TimeKey || a.Key == slog.LevelKey || a.Key == slog.MessageKey) {
			return slog.Attr{}
		}
		return a
	}
	return lineHandler{slog.NewTextHandler(&w.attrs, &slog.HandlerOptions{Level: level, ReplaceAttr: onlyAttrs}), w}
}

func (h lineHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return lineHandler{h.Handler.WithAttrs(attrs), h.lineWriter}
}

func (h lineHandler) WithGroup(name string) slog.Handler {
	return lineHandler{h.Handler.WithGroup(name), h.lineWriter}
}

func (h lineHandler) Handle(ctx context.Context, record slog.Record) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.attrs.Reset()
	if err := h.Handler.Handle(ctx, record); err != nil {
		return err
	}
	prefix := fmt.Sprintf("%s %-5s ", record.Time.Format("2006-01-02 15:04:05.000"), record.Level)
	if h.journaled {
		prefix = fmt.Sprintf("<%d>", priority(record.Level))
	}
	_, err := fmt.Fprintln(h.out, strings.TrimSpace(prefix+human.Escape(record.Message)+"  "+h.attrs.String()))
	return err
}

func priority(level slog.Level) journal.Priority {
	switch {
	case level >= slog.LevelError:
		return journal.PriErr
	case level >= slog.LevelWarn:
		return journal.PriWarning
	case level >= slog.LevelInfo:
		return journal.PriInfo
	}
	return journal.PriDebug
}
