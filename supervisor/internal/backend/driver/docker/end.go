package docker

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	// justBefore is how long before an end an OOM kill or a signal can have caused it.
	justBefore = 2 * time.Second
	// shutdownTime is how long an engine takes to stop its containers as it shuts down.
	shutdownTime = time.Minute

	exitKilled = 137
	// exitLost is what the engine records for a container that was running when the engine died.
	exitLost = 255
)

// An ending is all that is known about a container's last run.
type ending struct {
	history
	state container.State
	// unlimited is true if the container had no memory limit.
	unlimited bool
	oomKill   oomKill
	// hostBootedAt, engineStartedAt and engineLostAt are zero if not known.
	hostBootedAt, engineStartedAt, engineLostAt time.Time
}

func (e ending) judge() *driver.End {
	started, ended := timeOf(e.state.StartedAt), timeOf(e.state.FinishedAt)
	within := func(at time.Time, window time.Duration) bool {
		return at.After(started) && ended.Sub(at) < window
	}
	end := &driver.End{At: ended, ExitCode: e.state.ExitCode, Message: e.state.Error}
	end.Stopped = within(e.stopAskedAt, shutdownTime)
	if within(e.signaledAt, justBefore) || end.Stopped {
		end.Signal = e.signal
	}
	witnessed := e.diedAt.After(started)
	end.Unasked = witnessed && end.Signal == 0
	if end.ExitCode == exitKilled && end.Signal == 0 {
		// The engine's flag is set by any kill of the run. It tells of this one only if no
		// earlier one was seen, and the event for this one has yet to come.
		end.OOM = within(e.oomAt, justBefore) || e.state.OOMKilled && witnessed && !e.oomAt.After(started)
		switch {
		case within(e.oomKill.at, shutdownTime):
			end.OOM, end.OOMSource = true, e.oomKill.source
		case end.OOM && e.unlimited:
			end.OOMSource = driver.OOMOfHost
		}
	}

	// An engine that shuts down in order stops its containers first. Its events go with it.
	orderly := end.Stopped || !witnessed && end.ExitCode == 0
	wentAfter := func(at time.Time) bool { return at.After(started) && at.Sub(ended).Abs() < shutdownTime }
	lost := end.ExitCode == exitLost
	end.HostRebooted = (lost || orderly) && started.Before(e.hostBootedAt)
	end.EngineRestarted = lost || orderly && (wentAfter(e.engineLostAt) || !witnessed && e.engineStartedAt.After(ended))
	return end
}

func (d *Driver) endOf(ctx context.Context, raw container.InspectResponse) (*driver.End, error) {
	// An engine that is shutting down still answers on open connections, but takes no new one.
	// What it stops then was not stopped by a person, and cannot be started yet.
	conn, err := d.engine.Dialer()(ctx)
	if err != nil {
		return nil, d.unreachable(err)
	}
	_ = conn.Close()

	e := ending{state: *raw.State, hostBootedAt: d.bootedAt, unlimited: raw.HostConfig != nil && raw.HostConfig.Memory == 0}
	if raw.State.ExitCode == exitKilled {
		e.oomKill = lastOOMKill(raw.ID)
	}
	if socket, err := os.Stat(strings.TrimPrefix(d.engine.DaemonHost(), "unix://")); err == nil {
		e.engineStartedAt = socket.ModTime()
	}
	e.history, e.engineLostAt = d.events.historyOf(raw.ID)
	if !e.diedAt.After(timeOf(raw.State.StartedAt)) {
		if err := d.catchUp(ctx, raw.ID, &e.history); err != nil {
			return nil, d.unreachable(err)
		}
	}
	return e.judge(), nil
}

// catchUp asks for the events of a container that the watch has not delivered yet.
func (d *Driver) catchUp(ctx context.Context, id string, h *history) error {
	past := d.engine.Events(ctx, client.EventsListOptions{
		Since:   sinceStart,
		Until:   time.Now().Format(time.RFC3339Nano),
		Filters: client.Filters{}.Add("container", id),
	})
	for {
		select {
		case event := <-past.Messages:
			h.note(event)
		case err := <-past.Err:
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
	}
}
