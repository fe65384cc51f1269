package fake

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// A Driver is one process's connection to an [Engine].
type Driver struct {
	engine  *Engine
	process *Process
}

// Connected has the methods that a supervisor's main needs of every driver.
type Connected interface {
	driver.Driver
	Check(ctx context.Context) []proto.Check
	Close() error
}

// Connect returns a driver for a process, with the optional interfaces of the engine's kind.
func (e *Engine) Connect(process *Process) Connected {
	d := &Driver{e, process}
	if e.options.Pods {
		return struct{ Connected }{d}
	}
	return d
}

// ErrDown is the error of each call while the engine is down. A [Hook] can return it too.
var ErrDown error = proto.CodeEngineUnreachable

// step runs the hook, unless the process has crashed.
func (d *Driver) step(ctx context.Context, step Step) error {
	if err := d.process.check(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return d.engine.options.Hook(ctx, step)
}

// call runs effect between its two steps. A call that is past its first step takes effect even
// if its process crashes meanwhile, as a request that an engine has received does.
func (d *Driver) call(ctx context.Context, name, sandbox string, effect func() error) error {
	err := d.step(ctx, Step{Call: name, Sandbox: sandbox})
	if err == nil {
		err = effect()
	}
	if err == nil {
		err = d.step(ctx, Step{Call: name, Sandbox: sandbox, Done: true})
	}
	if err := d.process.check(); err != nil {
		return err
	}
	if _, explained := errors.AsType[*proto.Error](err); !explained && (errors.Is(err, ErrDown) || errors.Is(err, context.DeadlineExceeded)) {
		return proto.CodeEngineUnreachable.Errorf("cannot reach the fake engine: %w", err)
	}
	return err
}

// locked runs effect under the engine's lock, unless the engine is down.
func (e *Engine) locked(effect func() error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.down {
		return ErrDown
	}
	return effect()
}

// withContainer is locked for an effect on one container.
func (e *Engine) withContainer(ref driver.Ref, effect func(*container) error) error {
	return e.locked(func() error {
		c := e.find(ref.Sandbox, func(c *container) bool { return c.ID == ref.ID })
		if c == nil {
			return proto.CodeSandboxMissing.Errorf("cannot find the container %s: it is gone", ref.ID)
		}
		return effect(c)
	})
}

func (d *Driver) callEngine(ctx context.Context, name, sandbox string, effect func(*Engine) error) error {
	return d.call(ctx, name, sandbox, func() error {
		return d.engine.locked(func() error { return effect(d.engine) })
	})
}

// callContainer first deals with an open archive of the container, as policy says.
func (d *Driver) callContainer(ctx context.Context, name string, ref driver.Ref, policy archivePolicy, effect func(*container) error) error {
	return d.call(ctx, name, ref.Sandbox, func() error { return d.engine.afterArchive(ctx, ref, policy, effect) })
}

// Capabilities implements [driver.Engine].
func (d *Driver) Capabilities() driver.Capabilities {
	return driver.Capabilities{PIDLimit: !d.engine.options.Pods, KeepsFiles: !d.engine.options.Pods}
}

// Check reports whether the engine is up.
func (d *Driver) Check(ctx context.Context) []proto.Check {
	return []proto.Check{driver.Verdict("engine", "the fake engine answers", d.callEngine(ctx, "Check", "", func(*Engine) error { return nil }))}
}

// Close does nothing, since the process owns the connections.
func (*Driver) Close() error { return nil }

// Validate implements [driver.Engine].
func (*Driver) Validate(spec proto.Spec) ([]string, error) { return nil, driver.CheckPaths(spec) }

// Observe implements [driver.Engine].
func (d *Driver) Observe(ctx context.Context, name string) (seen driver.Observation, err error) {
	err = d.callEngine(ctx, "Observe", name, func(e *Engine) error {
		if seen.Boot = e.boot; e.sandboxes[name] != nil {
			seen = e.gather(e.sandboxes[name])[name]
		}
		return nil
	})
	if err != nil {
		return driver.Observation{}, err
	}
	return seen, nil
}

// List implements [driver.Engine].
func (d *Driver) List(ctx context.Context) (all map[string]driver.Observation, err error) {
	err = d.callEngine(ctx, "List", "", func(e *Engine) error {
		all = e.gather(slices.Collect(maps.Values(e.sandboxes))...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// Create implements [driver.Engine].
func (d *Driver) Create(ctx context.Context, settings driver.Settings) (ref driver.Ref, err error) {
	err = d.callEngine(ctx, "Create", settings.Spec.Name, func(e *Engine) error {
		c, err := e.create(settings)
		if err == nil {
			ref = c.Ref
		}
		return err
	})
	return ref, err
}

// Start implements [driver.Engine].
func (d *Driver) Start(ctx context.Context, ref driver.Ref) error {
	return d.callContainer(ctx, "Start", ref, cutArchive, d.engine.start)
}

// Stop implements [driver.Engine].
func (d *Driver) Stop(ctx context.Context, ref driver.Ref, grace time.Duration) error {
	e := d.engine
	return d.call(ctx, "Stop", ref.Sandbox, func() error {
		if err := e.awaitCPU(ctx, ref); err != nil {
			return err
		}
		var hung *agent
		err := e.afterArchive(ctx, ref, cutArchive, func(c *container) error {
			switch {
			case grace <= 0:
				e.end(c, endKilled)
			case c.agent != nil && c.agent.hung:
				hung = c.agent
			default:
				e.end(c, endStopped)
			}
			return nil
		})
		if hung == nil || !sleep(hung.life, grace) {
			return err
		}
		return e.withContainer(ref, func(c *container) error {
			if c.agent == hung {
				e.end(c, driver.End{ExitCode: exitKilled, Stopped: true, Signal: endKilled.Signal})
			}
			return nil
		})
	})
}

// Park implements [driver.Engine].
func (d *Driver) Park(ctx context.Context, ref driver.Ref, at time.Time) error {
	return d.callContainer(ctx, "Park", ref, cutArchive, func(c *container) error { return d.engine.rename(c, at) })
}

// Unpark implements [driver.Engine].
func (d *Driver) Unpark(ctx context.Context, ref driver.Ref) error {
	return d.callContainer(ctx, "Unpark", ref, cutArchive, func(c *container) error { return d.engine.rename(c, time.Time{}) })
}

// Remove implements [driver.Engine].
func (d *Driver) Remove(ctx context.Context, ref driver.Ref) error {
	e := d.engine
	err := d.call(ctx, "Remove", ref.Sandbox, func() error {
		if err := e.awaitCPU(ctx, ref); err != nil {
			return err
		}
		return e.afterArchive(ctx, ref, cutArchive, func(c *container) error {
			e.remove(c)
			return nil
		})
	})
	if errors.Is(err, proto.CodeSandboxMissing) {
		return nil
	}
	return err
}

// RemoveVolume implements [driver.Engine].
func (d *Driver) RemoveVolume(ctx context.Context, name string) error {
	return d.callEngine(ctx, "RemoveVolume", name, func(e *Engine) error {
		return e.removeVolumes(name, func(driver.Settings) bool { return true })
	})
}

// Dial implements [driver.Engine]. It works while the engine is down, since an agent's link does not pass through it.
func (d *Driver) Dial(ctx context.Context, ref driver.Ref) (conn net.Conn, err error) {
	e := d.engine
	err = d.call(ctx, "Dial", ref.Sandbox, func() error {
		target := e.agentOf(ref)
		if target == nil {
			return proto.CodeAgentUnreachable.Errorf("cannot reach the agent: its container does not run")
		}
		var peer net.Conn
		conn, peer = d.process.pipe()
		return e.listener.offer(ctx, agentConn{closeWith(target.life, peer), target})
	})
	if err != nil && conn != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, err
}

// HasImage implements [driver.Puller].
func (d *Driver) HasImage(ctx context.Context, image string) (found bool, err error) {
	err = d.callEngine(ctx, "HasImage", "", func(e *Engine) error {
		found = e.images[image]
		return nil
	})
	return found, err
}

// Pull implements [driver.Puller].
func (d *Driver) Pull(ctx context.Context, image string, progress func(string)) error {
	progress("pulling " + image)
	return d.callEngine(ctx, "Pull", "", func(e *Engine) error {
		if image != RemoteImage && !e.images[image] {
			return proto.CodeImageNotFound.Errorf("cannot pull %s: no registry has it", image)
		}
		e.images[image] = true
		return nil
	})
}

// Pause implements [driver.Pauser].
func (d *Driver) Pause(ctx context.Context, ref driver.Ref) error {
	return d.callContainer(ctx, "Pause", ref, failBusy, func(c *container) error {
		if c.agent == nil {
			return proto.CodeInternal.Errorf("cannot pause the container: it is not running")
		}
		d.engine.setPaused(c, true)
		return nil
	})
}

// Unpause implements [driver.Pauser].
func (d *Driver) Unpause(ctx context.Context, ref driver.Ref) error {
	return d.callContainer(ctx, "Unpause", ref, cutArchive, func(c *container) error {
		if c.State == driver.Paused {
			d.engine.setPaused(c, false)
		}
		return nil
	})
}

// Commit implements [driver.Committer]. The image that it makes holds no files.
func (d *Driver) Commit(ctx context.Context, ref driver.Ref, image string) (made proto.Image, err error) {
	err = d.callContainer(ctx, "Commit", ref, failBusy, func(*container) error {
		d.engine.images[image] = true
		made = proto.Image{ID: d.engine.nextID("image"), Ref: image}
		return nil
	})
	return made, err
}

// DiskUsed implements [driver.DiskMeter].
func (d *Driver) DiskUsed(ctx context.Context, ref driver.Ref) (used int64, err error) {
	err = d.callContainer(ctx, "DiskUsed", ref, failBusy, func(c *container) error {
		used = c.root.size() + c.workspace.size()
		return nil
	})
	return used, err
}

// Update implements [driver.Updater].
func (d *Driver) Update(ctx context.Context, ref driver.Ref, settings driver.Settings) error {
	return d.callContainer(ctx, "Update", ref, failBusy, func(c *container) error {
		limits := settings.Spec.Limits
		settings.Spec.Labels = maps.Clone(settings.Spec.Labels)
		if limits.Shm != c.Limits.Shm {
			return proto.CodeUnsupported.Errorf("cannot change the size of /dev/shm in place")
		}
		c.Limits, c.Settings = limits, c.Settings.Updated(settings)
		if c.agent != nil {
			c.agent.setCPU(limits.CPUs, c.agent.cpu.backlog)
		}
		for _, v := range d.engine.sandboxes[ref.Sandbox].volumes {
			v.Settings = v.Settings.Updated(settings)
		}
		d.engine.notify(ref.Sandbox)
		return nil
	})
}
