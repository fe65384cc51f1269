package monitor

import (
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
)

func TestOnlyAProcessThatWasAliveCanBeAnotherVictim(t *testing.T) {
	const earlier, judged = process.Mark(1), process.Mark(2)
	for name, c := range map[string]struct {
		seen       process.Entry
		endsInScan bool
		wantActive bool
	}{
		"a living process":                     {seen: process.Entry{Mark: earlier}, wantActive: true},
		"a living process with no mark":        {wantActive: true},
		"a process that is exiting":            {seen: process.Entry{Exiting: true}},
		"a command that ended during the scan": {seen: process.Entry{Mark: earlier}, endsInScan: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := scanner{recent: map[process.Mark]activity{}}
			s.trackEnds(true)
			if c.endsInScan {
				s.endWatch(&Watch{mark: earlier}, process.Usage{}, false)
			}
			s.record([]process.Entry{c.seen}, 0)
			s.trackEnds(false)

			w := &Watch{mark: judged, began: time.Now()}
			s.noteActivity(nil, w.began.Add(time.Minute))
			if _, active := s.othersSince(w); active != c.wantActive {
				t.Errorf("once it was gone, others were active: %v; want %v", active, c.wantActive)
			}
		})
	}
}
