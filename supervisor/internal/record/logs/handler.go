package logs

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Handler returns a handler that copies each line with a sandbox_id attribute to that sandbox's supervisor.log.
func (a *Archive) Handler() slog.Handler { return handler{archive: a} }

type handler struct {
	archive *Archive
	attrs   []slog.Attr
}

func (handler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.archive, slices.Concat(h.attrs, attrs)}
}

func (h handler) WithGroup(string) slog.Handler { return h }

func (h handler) Handle(_ context.Context, line slog.Record) error {
	record := &proto.LogRecord{Time: line.Time, Level: proto.Level(line.Level.String()), Log: proto.LogSupervisor, Message: line.Message}
	var id string
	fields := map[string]*string{
		"sandbox_id": &id, "sandbox": &record.Sandbox, "run_id": &record.RunID, "request_id": &record.RequestID, "command_id": &record.CommandID,
		"event": (*string)(&record.Event), "who": &record.Who, "from": (*string)(&record.From), "to": (*string)(&record.To),
		"health": (*string)(&record.Health), "reason": (*string)(&record.Reason),
	}
	add := func(attr slog.Attr) bool {
		value := attr.Value.Resolve().String()
		if field, known := fields[attr.Key]; known {
			*field = value
		} else if strings.ContainsAny(value, ` "=`) {
			record.Message += fmt.Sprintf(" %s=%s", attr.Key, strconv.Quote(value))
		} else if value != "" {
			record.Message += fmt.Sprintf(" %s=%s", attr.Key, value)
		}
		return true
	}
	for _, attr := range h.attrs {
		add(attr)
	}
	line.Attrs(add)
	if id == "" {
		return nil
	}
	return h.archive.appendOrCount(id, record)
}

// appendOrCount is for records that cannot be asked for again. Those that fail become a gap once there is space.
func (a *Archive) appendOrCount(id string, record *proto.LogRecord) error {
	unwritten := &a.logsOf(id).unwritten
	if lost := unwritten.Swap(0); lost > 0 {
		if err := a.Append(id, gapRecord(record, &proto.LogGap{Records: lost}, "%d of the supervisor's lines could not be written", lost)); err != nil {
			unwritten.Add(lost + 1)
			return err
		}
	}
	err := a.Append(id, record)
	if err != nil {
		unwritten.Add(1)
	}
	return err
}
