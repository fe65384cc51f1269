package human

import (
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Layouts are those of RFC 3339 and of common logs, after ParseTime has tidied the text.
var (
	dateLayouts  = []string{"2006-01-02", "2006/01/02"}
	clockLayouts = []string{"15:04:05", "15:04", "3:04:05PM", "3:04PM", "3PM"}
	zoneLayouts  = []string{"", "Z07:00", "Z0700", "Z07"}

	spaceBeforeSuffix = strings.NewReplacer(" UTC", "Z", " GMT", "Z", " Z", "Z", " +", "+", " -", "-", " AM", "AM", " PM", "PM")
)

const (
	// soon is how far ahead a time of day still means today, as the end of "from 14:00 to 14:05" does at 14:03.
	soon = time.Hour
	// A number from firstUnixTime up is no plausible count of seconds ago.
	firstUnixTime, lastUnixTime = 1e9, 1e10
)

// ParseTime reads RFC 3339, a date and time, a time of day, Unix seconds, or how long ago, such
// as 30m. With no zone given it is in now's. A time of day is the latest up to an hour from now.
func ParseTime(text string, now time.Time) (time.Time, error) {
	clean := spaceBeforeSuffix.Replace(strings.ToUpper(strings.Join(strings.Fields(text), " ")))
	if t, ok := parseDate(strings.Replace(clean, "T", " ", 1), now.Location()); ok {
		return t, nil
	}
	// A day's clock may be in another zone, and so on another date than now's.
	for days := 2; days >= -2; days-- {
		t, ok := parseDate(now.AddDate(0, 0, days).Format(time.DateOnly)+" "+clean, now.Location())
		if ok && t.Sub(now) <= soon {
			return t, nil
		}
	}
	if clean == "NOW" {
		return now, nil
	}
	if seconds, err := strconv.ParseFloat(clean, 64); err == nil && seconds >= firstUnixTime && seconds < lastUnixTime {
		return time.UnixMicro(int64(seconds * 1e6)).In(now.Location()), nil
	}
	if ago, err := ParseDuration(strings.TrimSuffix(clean, "AGO")); err == nil {
		return now.Add(-ago), nil
	}
	return time.Time{}, proto.CodeInvalidRequest.Errorf("cannot read %q as a time", text).
		WithHint(`write it like 14:02, "2026-03-01 14:02", 2026-03-01T14:02:00Z or 30m`)
}

func parseDate(text string, local *time.Location) (time.Time, bool) {
	for _, date := range dateLayouts {
		layouts := []string{date}
		for _, clock := range clockLayouts {
			for _, zone := range zoneLayouts {
				layouts = append(layouts, date+" "+clock+zone)
			}
		}
		for _, layout := range layouts {
			if t, err := time.ParseInLocation(layout, text, local); err == nil {
				return t, true
			}
		}
	}
	return time.Time{}, false
}
