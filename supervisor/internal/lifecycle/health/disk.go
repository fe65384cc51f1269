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
	// noise is an amount of writing too small to be worth a measurement, such as the agent's own logs.
	noise = 64 << 10
	// restFactor times the duration of a measurement must pass before the next, which bounds their load on the host.
	restFactor = 3
	// fastWriter is the rate, in bytes a second, of the fastest writer that measurements should keep up with.
	fastWriter = 1 << 30
	// These bound the time between measurements of an active sandbox, which grows with its free space.
	minAge, maxAge = time.Second, 10 * time.Second
	// leeway is how much the use may grow past the limit before the sandbox is halted.
	leeway = 1 << 30
)

// A Disk enforces a soft limit. Measuring walks the sandbox's files, so it is done only
// when they may have changed. With a zero Limit it does nothing.
type Disk struct {
	Limit int64
	// Used is the latest measurement, which began at MeasuredAt.
	Used       int64
	MeasuredAt time.Time

	near bool
	// active is true if something has run since the latest measurement.
	active bool
	// written is the sandbox's count of bytes written, at the latest measurement.
	written   int64
	notBefore time.Time
	// wrote holds how much each command had written when the use, past the limit, was at baseline.
	wrote    map[string]proto.Holder
	baseline int64
	// floor is the use that the leeway counts from, or zero. cancelled is true once a cancel has moved it.
	floor     int64
	cancelled bool
}

// TimeToFill is how soon a fast writer could reach the limit, up to ten seconds.
func (d *Disk) TimeToFill() time.Duration {
	return time.Duration(min(float64(max(d.Limit-d.Used, 0))/fastWriter, maxAge.Seconds()) * float64(time.Second))
}

// Due reports whether to measure now. active says that something has run since the last
// probe, which may have removed or allocated files without writing a byte.
func (d *Disk) Due(written int64, active bool, now time.Time) bool {
	d.active = d.active || active
	if d.Limit == 0 || now.Before(d.notBefore) {
		return false
	}
	since := written - d.written
	mayBeOver := d.Used+since > d.Limit
	aged := now.Sub(d.MeasuredAt) >= max(d.TimeToFill(), minAge)
	return d.MeasuredAt.IsZero() || (d.active || since >= noise) && (mayBeOver || aged)
}

// Note records a measurement, and the count of bytes written when it began.
func (d *Disk) Note(used, written int64, began, ended time.Time) {
	d.Used, d.MeasuredAt, d.written, d.active = used, began, written, false
	d.notBefore = ended.Add(restFactor * ended.Sub(began))
	d.near = d.percent() >= nearPercent || d.near && d.percent() >= clearPercent
	if !d.Over() {
		d.wrote = nil
		d.ResetLeeway()
	}
}

// Near reports whether use is close to the limit, or past it.
func (d *Disk) Near() bool { return d.near }

// Over reports whether use is past the limit.
func (d *Disk) Over() bool { return d.Limit > 0 && d.Used > d.Limit }

func (d *Disk) percent() float64 { return 100 * float64(d.Used) / float64(d.Limit) }

// Pressure describes the latest measurement.
func (d *Disk) Pressure() proto.Pressure {
	return proto.Pressure{
		Resource: proto.LimitDisk, Path: "/", Percent: d.percent(),
		Message: fmt.Sprintf("its files take %s of a soft limit of %s", human.Size(d.Used), human.Size(d.Limit)),
	}
}

// Writers is called after each measurement past the limit. Once the use has grown further, however
// slowly, it returns the commands that wrote a real share of that growth, the heaviest first.
// It leaves out a command that wrote earlier, that only logs a line, or that is cleaning up.
func (d *Disk) Writers(processes []proto.Process) []proto.Holder {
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
	var writers []proto.Holder
	for id, command := range d.wrote {
		if command.Amount-before[id].Amount >= min(growth/10, noise) {
			writers = append(writers, command)
		}
	}
	slices.SortFunc(writers, func(a, b proto.Holder) int { return cmp.Compare(b.Amount, a.Amount) })
	return writers
}

// Overrun is called after each measurement past the limit, and told whether commands were cancelled.
// It says why the sandbox must be halted if the use has outgrown the leeway, which happens when no
// single command is caught writing. The leeway restarts at the first cancel, so that it has time to work.
func (d *Disk) Overrun(cancelled bool) *proto.Reason {
	switch {
	case cancelled && !d.cancelled:
		d.floor, d.cancelled = 0, true
	case d.floor == 0 || d.Used < d.floor:
		d.floor = d.Used
	case d.Used-d.floor > leeway:
		return reason(proto.ReasonDiskPressure, d.Pressure().Message+", and kept growing; start it and remove some, or update it with a larger --disk")
	}
	return nil
}

// ResetLeeway restarts the leeway, so that a sandbox that was halted can be cleaned up.
func (d *Disk) ResetLeeway() { d.floor, d.cancelled = 0, false }
