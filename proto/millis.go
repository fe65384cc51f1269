package proto

import "time"

// Millis is a duration on the wire.
type Millis int64

// MillisOf rounds d up, so that a short limit never turns into no limit.
func MillisOf(d time.Duration) Millis {
	ms := Millis(d / time.Millisecond)
	if d%time.Millisecond > 0 {
		ms++
	}
	return ms
}

// Duration converts m, holding values beyond the range of a time.Duration at its edge.
func (m Millis) Duration() time.Duration {
	const most = Millis((1<<63 - 1) / time.Millisecond)
	return time.Duration(max(min(m, most), -most)) * time.Millisecond
}
