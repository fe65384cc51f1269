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
)

// A Disk enforces a soft limit. Measuring walks the sandbox's files, so it is done only
// when they may have changed. With a zero Limit it does nothing.
type Disk struct {
	Limit int64
	// Used is the latest measure.
	Used int64

	measured, near, grew, stirred bool
	// written is the sandbox's count of bytes written, at the latest measure.
	written   int64
	restUntil time.Time
	// wrote is each command's count, from the latest look past the limit.
	wrote map[string]proto.Holder
}

// Due reports whether to measure now. active says that something has run since the last
// probe, which may have removed or allocated files without writing a byte.
func (d *Disk) Due(written int64, active bool, now time.Time) bool {
	d.stirred = d.stirred || active
	return d.Limit > 0 && !now.Before(d.restUntil) && (!d.measured || d.stirred || written-d.written >= noise)
}

// Note takes in a measure, and the count of bytes written when it began.
func (d *Disk) Note(used, written int64, began, ended time.Time) {
	d.grew = d.measured && used-d.Used >= noise
	d.Used, d.written, d.measured, d.stirred = used, written, true, false
	d.restUntil = ended.Add(rest * ended.Sub(began))
	d.near = d.percent() >= nearPercent || d.near && d.percent() >= clearPercent
	if !d.Over() {
		d.wrote = nil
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

// Culprits is called after each measure past the limit. If use has grown, it returns the
// commands that have written since the look before, the heaviest first. So a command that
// wrote earlier, or that is cleaning up, is spared.
func (d *Disk) Culprits(processes []proto.Process) []proto.Holder {
	before, now := d.wrote, map[string]proto.Holder{}
	for _, p := range processes {
		if p.CommandID != "" {
			now[p.CommandID] = proto.Holder{CommandID: p.CommandID, Command: p.Command, Amount: now[p.CommandID].Amount + p.Written}
		}
	}
	d.wrote = now
	if before == nil || !d.grew {
		return nil
	}
	var culprits []proto.Holder
	for id, command := range now {
		if command.Amount > before[id].Amount {
			culprits = append(culprits, command)
		}
	}
	slices.SortFunc(culprits, func(a, b proto.Holder) int { return cmp.Compare(b.Amount, a.Amount) })
	return culprits
}
