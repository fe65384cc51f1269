package human

import (
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var (
	dateLayouts  = []string{"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04Z07:00", time.DateTime, "2006-01-02 15:04", time.DateOnly}
	clockLayouts = []string{time.TimeOnly, "15:04"}
)

// ParseTime reads RFC 3339, a date and time in now's zone, a time of day (the
// latest that has passed), or how long ago, such as 30m.
func ParseTime(text string, now time.Time) (time.Time, error) {
	clean := strings.Join(strings.Fields(text), " ")
	for _, layout := range dateLayouts {
		if t, err := time.ParseInLocation(layout, strings.Replace(strings.ToUpper(clean), "T", " ", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	for _, layout := range clockLayouts {
		if clock, err := time.Parse(layout, clean); err == nil {
			t := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), now.Location())
			if t.After(now) {
				t = t.AddDate(0, 0, -1)
			}
			return t, nil
		}
	}
	if clean == "now" {
		return now, nil
	}
	if ago, err := ParseDuration(strings.TrimSuffix(clean, "ago")); err == nil {
		return now.Add(-ago), nil
	}
	return time.Time{}, proto.CodeInvalidRequest.Errorf("cannot read %q as a time", text).
		WithHint(`write it like 14:02, "2026-03-01 14:02", 2026-03-01T14:02:00Z or 30m`)
}
