package docker

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	// justBefore is how long before an end an OOM kill or a signal can have caused it.
	justBefore = 2 * time.Second
	// shutdownTime is how long an engine takes to stop its containers as it shuts down.
	shutdownTime = time.Minute
	// pingTimeout bounds the wait for an engine whose socket is held open while it is away.
	pingTimeout = 10 * time.Second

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
	// kernelLogRead is true if oomKill comes from a search of the kernel's log.
	kernelLogRead bool
	// daemonless and terseEvents are as in [engineFacts].
	daemonless, terseEvents bool
	// hostBootedAt, engineStartedAt and engineLostAt are zero if not known.
	hostBootedAt, engineStartedAt, engineLostAt time.Time
}

// within reports whether at falls in the run, and in the window before its end.
func (e ending) within(at time.Time, window time.Duration) bool {
	return at.After(timeOf(e.state.StartedAt)) && timeOf(e.state.FinishedAt).Sub(at) < window
}

// judgeOOM says whether a SIGKILL that the engine did not send was for memory, and for whose.
func (e ending) judgeOOM(witnessed bool) (bool, driver.OOMSource) {
	if e.within(e.oomKill.at, shutdownTime) {
		return true, e.oomKill.source
	}
	if e.terseEvents && e.kernelLogRead {
		return false, driver.OOMOfUnknown // The engine's flag may be from any earlier run, and no event dates it.
	}
	// The flag is set by any kill of the run. It tells of this one only if no
	// earlier one was seen, and the event for this one has yet to come.
	oom := e.within(e.oomAt, justBefore) || e.state.OOMKilled && witnessed && !e.oomAt.After(timeOf(e.state.StartedAt))
	if oom && e.unlimited {
		return true, driver.OOMOfHost
	}
	return oom, driver.OOMOfUnknown
}

func (e ending) judge() *driver.End {
	started, ended := timeOf(e.state.StartedAt), timeOf(e.state.FinishedAt)
	end := &driver.End{At: ended, ExitCode: e.state.ExitCode, Message: e.state.Error}
	end.Stopped = e.within(e.stopAskedAt, shutdownTime)
	if e.terseEvents && end.ExitCode == exitKilled && e.within(e.signaledAt, justBefore) {
		e.signal = int(unix.SIGKILL)
	}
	if e.within(e.signaledAt, justBefore) || end.Stopped {
		end.Signal = e.signal
	}
	witnessed := e.diedAt.After(started) || e.daemonless
	end.Unasked = witnessed && end.Signal == 0 && (!e.terseEvents || end.ExitCode != 0)
	if end.ExitCode == exitKilled && end.Signal == 0 {
		end.OOM, end.OOMSource = e.judgeOOM(witnessed)
	}

	// An engine that shuts down in order stops its containers first. Its events go with it.
	orderly := end.Stopped || !witnessed && end.ExitCode == 0
	wentAfter := func(at time.Time) bool { return at.After(started) && at.Sub(ended).Abs() < shutdownTime }
	lost := end.ExitCode == exitLost
	end.HostRebooted = (lost || orderly) && started.Before(e.hostBootedAt)
	end.EngineRestarted = lost || orderly && !e.daemonless && (wentAfter(e.engineLostAt) || !witnessed && e.engineStartedAt.After(ended))
	return end
}

func (d *Driver) endOf(ctx context.Context, raw container.InspectResponse, facts engineFacts) (*driver.End, error) {
	if err := d.pingAnew(ctx); err != nil {
		return nil, d.unreachable(err)
	}
	e := ending{state: *raw.State, hostBootedAt: d.bootedAt, unlimited: raw.HostConfig != nil && raw.HostConfig.Memory == 0}
	e.daemonless, e.terseEvents = facts.Daemonless, facts.TerseEvents
	if raw.State.ExitCode == exitKilled {
		e.oomKill, e.kernelLogRead = lastOOMKill(raw.ID)
	}
	e.history, e.engineLostAt = d.events.historyOf(raw.ID)
	started := timeOf(raw.State.StartedAt)
	var err error
	// An engine with no daemon sends no past event once the time that was asked for has passed.
	if !e.diedAt.After(started) && !facts.Daemonless {
		err = d.pastEvents(ctx, client.Filters{}.Add("container", raw.ID), func(event events.Message) {
			if event.Actor.ID == raw.ID {
				e.note(event)
			}
		})
		if err == nil && !e.diedAt.After(started) && raw.State.ExitCode == 0 {
			e.engineStartedAt, err = d.dateEngine(ctx)
		}
	}
	if err != nil {
		return nil, d.unreachable(err)
	}
	end := e.judge()
	end.KillableInside = underGVisor(raw.Config)
	return end, nil
}

// pingAnew tells an engine that is shutting down, which still answers on open connections. What it stops then was not
// stopped by a person, and cannot be started yet. A dial is no test, since systemd may hold the socket and take the call.
func (d *Driver) pingAnew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	_, err := d.getAnew(ctx, "/_ping")
	return err
}

// dateEngine returns a time before which the engine's present run has done nothing. Its events begin
// with that run, unless they have overflowed. Then only the socket is left, which may be far older.
func (d *Driver) dateEngine(ctx context.Context) (time.Time, error) {
	oldest, count := time.Now(), 0
	err := d.pastEvents(ctx, nil, func(event events.Message) {
		if count++; count == 1 {
			oldest = time.Unix(0, event.TimeNano)
		}
	})
	if count < keptEvents {
		return oldest, err
	}
	if socket, err := os.Stat(strings.TrimPrefix(d.engine.DaemonHost(), "unix://")); err == nil {
		return socket.ModTime(), nil
	}
	return time.Time{}, err
}

// pastEvents gives each the events that the engine holds, which the watch may not have delivered yet.
func (d *Driver) pastEvents(ctx context.Context, filter client.Filters, each func(events.Message)) error {
	past := d.engine.Events(ctx, client.EventsListOptions{Since: sinceStart, Until: time.Now().Format(time.RFC3339Nano), Filters: filter})
	for {
		select {
		case event := <-past.Messages:
			each(event)
		case err := <-past.Err:
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
	}
}
