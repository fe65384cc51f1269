package render

import (
	"fmt"
	"time"
)

// localTime writes t in the local zone, in a form that every time flag reads back.
func localTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// shortDuration writes a length of time in its largest unit, such as "45s" or "3d".
func shortDuration(d time.Duration) string {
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

// TimeAndAge writes a time and how far off it is.
func TimeAndAge(t time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case time.Until(t) > 0:
		return fmt.Sprintf("%s (in %s)", localTime(t), shortDuration(time.Until(t)))
	}
	return fmt.Sprintf("%s (%s)", localTime(t), ago(time.Since(t)))
}

func ago(d time.Duration) string {
	if d < time.Second {
		return "just now"
	}
	return shortDuration(d) + " ago"
}
