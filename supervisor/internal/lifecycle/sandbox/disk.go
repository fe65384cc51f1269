package sandbox

import (
	"context"
	"io"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/health"
)

// A measure is what a sandbox's files took, against its soft limit.
type measure struct {
	used int64
	over bool
	at   time.Time
}

// guardDisk enforces a soft limit.
func (p *prober) guardDisk(ctx context.Context, answer *proto.AgentHealth, active bool) {
	b, disk, began := p.box, &p.link.disk, time.Now()
	meter, ok := b.m.engine.(driver.DiskMeter)
	if !ok || !disk.Due(answer.Written, active, began) {
		return
	}
	measuring, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	used, err := meter.DiskUsed(measuring, p.link.container.Ref)
	if err != nil {
		b.log.Debug("cannot measure the disk", "error", err)
		return
	}
	wasNear, wasOver := disk.Near(), disk.Over()
	disk.Note(used, answer.Written, began, time.Now())
	if disk.Near() && !wasNear {
		p.announce(proto.EventPressureRaised, disk.Pressure())
	} else if wasNear && !disk.Near() {
		p.announce(proto.EventPressureCleared, disk.Pressure())
	}
	if disk.Over() {
		p.judge(answer) // whoever is cancelled finds the status that explains it
		if why := disk.Overrun(p.cancelWriters(ctx, wasOver)); why != nil {
			b.update(func() { b.overrun = why })
			signal(b.wake)
		}
	}
}

// cancelWriters reports whether it found any.
func (p *prober) cancelWriters(ctx context.Context, announced bool) bool {
	agent, disk := p.link.agent, &p.link.disk
	ctx, cancel := context.WithTimeout(ctx, p.box.m.config.ProbeTimeout+driver.StopGrace)
	defer cancel()
	pressure := disk.Pressure()
	if processes, err := agent.Processes(ctx); err == nil {
		pressure.Holders = disk.Culprits(processes)
	}
	if !announced || len(pressure.Holders) > 0 {
		p.announce(proto.EventLimitHit, pressure)
	}
	why := "it kept writing past the sandbox's disk limit of " + human.Size(disk.Limit)
	for _, culprit := range pressure.Holders {
		if _, err := agent.Kill(ctx, culprit.CommandID, proto.KillRequest{Grace: proto.MillisOf(probeGap), Reason: why}); err != nil {
			p.box.log.Warn("cannot cancel a command that fills the disk", "command_id", culprit.CommandID, "error", err)
		}
	}
	return len(pressure.Holders) > 0
}

func (p *prober) announce(kind proto.EventType, pressure proto.Pressure) {
	pressure.Holders = health.Named(pressure.Holders)
	p.box.emit(&proto.Event{Type: kind, Who: bySupervisor, Message: pressure.Message, Pressure: &pressure})
}

// Metered makes an upload fail with disk_full once its sandbox is past a soft limit. It is to be read during a call.
func (m *Manager) Metered(ctx context.Context, id string, upload io.Reader) io.Reader {
	b := m.current(id)
	if b == nil {
		return upload
	}
	return readerFunc(func(p []byte) (int, error) {
		if err := b.checkRoom(ctx); err != nil {
			return 0, err
		}
		return upload.Read(p)
	})
}

// checkRoom refuses nobody on an old measure: files may have just been removed.
func (b *box) checkRoom(ctx context.Context) error {
	b.mu.Lock()
	latest := b.pulse.disk
	b.mu.Unlock()
	if !latest.over {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectWait)
	defer cancel()
	asked := time.Now()
	b.await(ctx, func() bool {
		latest = b.pulse.disk
		return !latest.over || latest.at.After(asked)
	})
	if !latest.over {
		return nil
	}
	return proto.CodeDiskFull.Errorf("cannot write to %s: its files take %s of a soft limit of %s", b.Name, human.Size(latest.used), human.Size(b.snapshot().Spec.Limits.Disk)).
		WithHint("remove files with `bulkhead file rm`, or raise the limit with `bulkhead rebuild %s --disk SIZE`", b.Name)
}
