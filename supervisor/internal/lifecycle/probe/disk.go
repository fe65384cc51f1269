package probe

import (
	"context"
	"log/slog"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/health"
)

const measureTimeout = 5 * time.Minute

// DiskUse is the latest measurement against a soft disk limit.
type DiskUse struct {
	Used       int64
	Over       bool
	MeasuredAt time.Time
	// Unwatched is true while the sandbox is idle and the next probe is far off. A new call should ask for one.
	Unwatched bool
	// Overrun says why the sandbox must be halted.
	Overrun *proto.Reason
}

// A diskGuard enforces a soft disk limit. It does the I/O for the decisions of [health.Disk].
type diskGuard struct {
	usage     health.Disk
	meter     driver.DiskMeter
	container driver.Ref
	agent     *agentconn.Agent
	event     func(proto.Event)
	log       *slog.Logger
}

func softLimit(c *driver.Container, limits proto.Limits) int64 {
	if c.DiskEnforcement != proto.DiskSoft {
		return 0
	}
	return limits.Disk
}

func (d *diskGuard) limit() int64 { return d.usage.Limit }

// setLimit also makes a measurement due.
func (d *diskGuard) setLimit(limit int64) { d.usage.Limit, d.usage.MeasuredAt = limit, time.Time{} }

// interval shortens the time between probes of an active sandbox as its free space runs out.
func (d *diskGuard) interval(usual time.Duration, active bool) time.Duration {
	if d.limit() == 0 || !active {
		return usual
	}
	return min(usual, max(d.usage.TimeToFill(), minGap))
}

// measure measures the sandbox's files if that is due, and reports whether it did.
func (d *diskGuard) measure(ctx context.Context, answer *proto.AgentHealth, active bool) bool {
	began := time.Now()
	if !d.usage.Due(answer.Written, active, began) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	used, err := d.meter.DiskUsed(ctx, d.container)
	if err != nil {
		d.log.Debug("cannot measure the disk", "error", err)
		return false
	}
	wasNear := d.usage.Near()
	d.usage.Note(used, answer.Written, began, time.Now())
	if d.usage.Near() && !wasNear {
		d.announce(proto.EventPressureRaised, d.usage.Pressure())
	} else if wasNear && !d.usage.Near() {
		d.announce(proto.EventPressureCleared, d.usage.Pressure())
	}
	return true
}

// cancelWriters cancels the commands that keep writing past the limit. If the use has grown
// too far regardless, it returns why the sandbox must be halted.
func (d *diskGuard) cancelWriters(ctx context.Context, timeout time.Duration, wasOver bool) *proto.Reason {
	ctx, cancel := context.WithTimeout(ctx, timeout+driver.StopGrace)
	defer cancel()
	pressure := d.usage.Pressure()
	if processes, err := d.agent.Processes(ctx); err == nil {
		pressure.Holders = d.usage.Writers(processes)
	}
	if !wasOver || len(pressure.Holders) > 0 {
		d.announce(proto.EventLimitHit, pressure)
	}
	kill := proto.KillRequest{
		Grace: proto.MillisOf(minGap), Limit: proto.LimitDisk,
		Reason: "it kept writing past the sandbox's disk limit of " + human.Size(d.limit()),
	}
	for _, writer := range pressure.Holders {
		if _, err := d.agent.Kill(ctx, writer.CommandID, kill); err != nil {
			d.log.Warn("cannot cancel a command that fills the disk", "command_id", writer.CommandID, "error", err)
		}
	}
	return d.usage.Overrun(len(pressure.Holders) > 0)
}

func (d *diskGuard) announce(kind proto.EventType, pressure proto.Pressure) {
	pressure.Holders = health.TrimHolders(pressure.Holders)
	d.event(proto.Event{Type: kind, Message: pressure.Message, Pressure: &pressure})
}
