package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Pressure begins at nearPercent and ends below clearPercent, so that it does not flap.
const (
	nearPercent  = 90
	clearPercent = 85
	// noise is writing too slight to be worth a measure, such as the agent's own logs.
	noise = 64 << 10
	// rest is how many times as long as a measure took must pass before the next.
	rest = 3
	// fastWriter is the rate, in bytes a second, that the watch is paced for.
	fastWriter = 1 << 30
	// Measures of a sandbox that is at work come this far apart: the more room, the further.
	leastAge, mostAge = time.Second, 10 * time.Second
	// leeway is how much use may grow once it is past the limit.
	leeway = 1 << 30
)

// A Disk enforces a soft limit. Measuring walks the sandbox's files, so it is done only
// when they may have changed. With a zero Limit it does nothing.
type Disk struct {
	Limit int64
	// Used is the latest measure, which began at MeasuredAt.
	Used       int64
	MeasuredAt time.Time

	near, stirred bool
	// written is the sandbox's count of bytes written, at the latest measure.
	written   int64
	restUntil time.Time
	// wrote is each command's count when use, past the limit, stood at baseline.
	wrote    map[string]proto.Holder
	baseline int64
	// floor is the use that the leeway counts from, or zero. excused is true once a cancel has moved it.
	floor   int64
	excused bool
}

// TimeToFill is how soon a fast writer could reach the limit, up to ten seconds.
func (d *Disk) TimeToFill() time.Duration {
	return time.Duration(min(float64(max(d.Limit-d.Used, 0))/fastWriter, mostAge.Seconds()) * float64(time.Second))
}

// Due reports whether to measure now. active says that something has run since the last
// probe, which may have removed or allocated files without writing a byte.
func (d *Disk) Due(written int64, active bool, now time.Time) bool {
	d.stirred = d.stirred || active
	if d.Limit == 0 || now.Before(d.restUntil) {
		return false
	}
	since := written - d.written
	mayBeOver := d.Used+since > d.Limit
	aged := now.Sub(d.MeasuredAt) >= max(d.TimeToFill(), leastAge)
	return d.MeasuredAt.IsZero() || (d.stirred || since >= noise) && (mayBeOver || aged)
}

// Note takes in a measure, and the count of bytes written when it began.
func (d *Disk) Note(used, written int64, began, ended time.Time) {
	d.Used, d.MeasuredAt, d.written, d.stirred = used, began, written, false
	d.restUntil = ended.Add(rest * ended.Sub(began))
	d.near = d.percent() >= nearPercent || d.near && d.percent() >= clearPercent
	if !d.Over() {
		d.wrote = nil
		d.Pardon()
	}
}

// Near reports whether use is close to the limit, or past it.
func (d *Disk) Near() bool { return d.near }

// Over reports whether use is past the limit.
func (d *Disk) Over() bool { return d.Limit > 0 && d.Used > d.Limit }

func (d *Disk) percent() float64 { return 100 * float64(d.Used) / float64(d.Limit) }

// Pressure describes the latest measure.
func (d *Disk) Pressure() proto.Pressure {
	return proto.Pressure{
		Resource: proto.LimitDisk, Path: "/", Percent: d.percent(),
		Message: fmt.Sprintf("its files take %s of a soft limit of %s", human.Size(d.Used), human.Size(d.Limit)),
	}
}

// Culprits is called after each measure past the limit. Once use has grown further, however
// slowly, it returns the commands that have written a real share of that, the heaviest first.
// So a command that wrote earlier, that only logs a line, or that is cleaning up, is spared.
func (d *Disk) Culprits(processes []proto.Process) []proto.Holder {
	before, growth := d.wrote, d.Used-d.baseline
	if before != nil && growth >= 0 && growth < noise {
		return nil
	}
	d.wrote, d.baseline = map[string]proto.Holder{}, d.Used
	for _, p := range processes {
		if p.CommandID != "" {
			d.wrote[p.CommandID] = proto.Holder{CommandID: p.CommandID, Command: p.Command, Amount: d.wrote[p.CommandID].Amount + p.Written}
		}
	}
	if before == nil || growth < 0 {
		return nil
	}
	var culprits []proto.Holder
	for id, command := range d.wrote {
		if command.Amount-before[id].Amount >= min(growth/10, noise) {
			culprits = append(culprits, command)
		}
	}
	slices.SortFunc(culprits, func(a, b proto.Holder) int { return cmp.Compare(b.Amount, a.Amount) })
	return culprits
}

// Overrun is called after each measure past the limit, and told whether commands were cancelled
// for it. It says why the sandbox must be halted if use has outgrown the leeway, as it can where
// no one command is caught writing. The first cancel gets its chance, however fast the writer was.
func (d *Disk) Overrun(cancelled bool) *proto.Reason {
	switch {
	case cancelled && !d.excused:
		d.floor, d.excused = 0, true
	case d.floor == 0 || d.Used < d.floor:
		d.floor = d.Used
	case d.Used-d.floor > leeway:
		return reason(proto.ReasonDiskPressure, d.Pressure().Message+", and kept growing; start it and remove some, or rebuild it with a larger --disk")
	}
	return nil
}

// Pardon starts the leeway afresh, so that a sandbox that was halted can be cleaned up.
func (d *Disk) Pardon() { d.floor, d.excused = 0, false }
