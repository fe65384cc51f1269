// Package human reads values as people type them, and writes them for people to read.
package human

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// ParseSize reads 512m, 512MiB, 512Mi, 1.5G or a bare number of bytes. Every unit is binary, as in Docker.
func ParseSize(text string) (int64, error) {
	clean := strings.ToLower(strings.TrimSpace(text))
	if strings.HasSuffix(clean, "i") {
		clean += "b"
	}
	size, err := units.RAMInBytes(clean)
	// An overflow comes out as one or the other, depending on the processor.
	// Less than a byte comes out as zero, which would turn a limit into none.
	if err != nil || size < 0 || size == math.MaxInt64 || size == 0 && strings.ContainsAny(clean, "123456789") {
		return 0, proto.CodeInvalidRequest.Errorf("cannot read %q as a size", text).WithHint("write it like 512m, 1.5G or 4096")
	}
	return size, nil
}

// Size writes a number of bytes, such as "1.5 GiB".
func Size(bytes int64) string {
	return units.CustomSize("%.4g %s", float64(bytes), 1024, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"})
}

var unitWords = strings.NewReplacer("seconds", "s", "second", "s", "secs", "s", "sec", "s",
	"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h", "hrs", "h", "hr", "h", "days", "d", "day", "d")

// splitNumber finds the space in "1 30m", without which that would be read as 130m.
var splitNumber = regexp.MustCompile(`[\d.][\s\p{Z}\v\x{85}]+[\d.]`)

// ParseDuration reads 90s, 1h30m, 7d, "10 min" or a bare number of seconds.
func ParseDuration(text string) (time.Duration, error) {
	clean := unitWords.Replace(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if _, err := strconv.ParseFloat(clean, 64); err == nil {
		clean += "s"
	}
	if days, rest, found := strings.Cut(clean, "d"); found {
		if n, err := strconv.ParseFloat(days, 64); err == nil {
			clean = strconv.FormatFloat(n*24, 'f', -1, 64) + "h" + rest
		}
	}
	d, err := time.ParseDuration(clean)
	if err != nil || d < 0 || splitNumber.MatchString(text) {
		return 0, proto.CodeInvalidRequest.Errorf("cannot read %q as a duration", text).WithHint("write it like 90s, 1h30m or 7d")
	}
	return d, nil
}

// Duration writes d as precisely as a person cares, such as "250ms", "1.5s" or "2h5m".
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		d = d.Round(100 * time.Millisecond)
	case d < time.Hour:
		d = d.Round(time.Second)
	default:
		d = d.Round(time.Minute)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// Measured writes a benchmark's time with three digits, such as "0.199 ms" or "16.2 s".
func Measured(d time.Duration) string {
	if d.Round(time.Millisecond) < time.Second {
		return fmt.Sprintf("%.3g ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.3g s", d.Seconds())
}
