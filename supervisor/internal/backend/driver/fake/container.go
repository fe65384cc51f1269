package fake

import (
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// podStartTime is how long a pod is pending.
const podStartTime = 50 * time.Millisecond

// A container is guarded by the engine's lock, as is all that it points to.
type container struct {
	driver.Container
	// workspace is the volume's files if the container has a volume. root holds all other files.
	root, workspace tree
	// agent is nil unless the container is running or paused.
	agent *agent
	// pending runs a pod that was started.
	pending *time.Timer
	// archive is the one that is being read, if any.
	archive *openArchive
	console []driver.ConsoleLine
}

func containerName(sandbox string) string { return "fake." + sandbox }

func (e *Engine) create(settings driver.Settings) (*container, error) {
	spec := &settings.Spec
	if !e.options.Pods && !e.images[spec.Image] {
		return nil, proto.CodeImageNotFound.Errorf("cannot find the image %s on this host", spec.Image)
	}
	if e.primary(spec.Name) != nil {
		return nil, proto.CodeSandboxExists.Errorf("cannot create the container: the name %s is taken", containerName(spec.Name))
	}
	if spec.Workspace == proto.WorkspaceWorkDir {
		spec.Workspace = proto.Workspace // No fake image has a WORKDIR.
	}
	s := e.sandboxes[spec.Name]
	if s == nil {
		s = &sandbox{}
		e.sandboxes[spec.Name] = s
	}
	c := &container{root: newRoot(), workspace: newTree(spec.WorkspacePath()), Container: driver.Container{
		Ref: driver.Ref{Sandbox: spec.Name, ID: e.nextID("container")}, Name: containerName(spec.Name), State: driver.Created,
		Settings: settings, Limits: spec.Limits, WorkDir: spec.WorkspacePath(),
	}}
	if spec.Limits.Disk > 0 && !e.options.Pods {
		c.DiskEnforcement = proto.DiskSoft
	}
	e.fill(c)
	switch i := slices.IndexFunc(s.volumes, func(v *volume) bool { return v.Settings.Generation == settings.Generation }); {
	case spec.Storage == proto.StorageEphemeral:
	case i >= 0:
		c.workspace = s.volumes[i].files
	default:
		name := c.Name + ".workspace" + settings.Generation
		s.volumes = append(s.volumes, &volume{driver.Volume{Name: name, Settings: driver.ParseLabel(spec.Name, settings.Label())}, c.workspace})
	}
	s.containers = append(s.containers, c)
	e.users[c.Settings.Spec.Image]++
	e.notify(c.Sandbox)
	return c, nil
}

func (e *Engine) start(c *container) error {
	image := c.Settings.Spec.Image
	switch {
	case c.agent != nil || c.State == driver.Pending:
		return nil
	case !e.options.Pods && image == BrokenImage:
		return proto.CodeStartFailed.Errorf("cannot start the container: its image is broken")
	case !e.options.Pods:
		e.run(c)
		return nil
	}
	c.State, c.End = driver.Pending, nil
	e.notify(c.Sandbox)
	switch {
	case image == BrokenImage:
		c.Waiting = proto.Reason{Code: proto.ReasonStartFailed, Message: "its image is broken"}
	case image != RemoteImage && !e.images[image]:
		c.Waiting = proto.Reason{Code: proto.ReasonPullFailed, Message: "no registry has its image"}
	default:
		c.Waiting = proto.Reason{Code: proto.ReasonStarting, Message: "its pod is starting"}
		c.pending = time.AfterFunc(podStartTime, func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			if c.State == driver.Pending {
				e.run(c)
			}
		})
	}
	return nil
}

func (e *Engine) run(c *container) {
	// Two runs never have the same start, even on a clock that stands still.
	started := time.Now()
	if !started.After(c.StartedAt) {
		started = c.StartedAt.Add(time.Nanosecond)
	}
	c.State, c.Waiting, c.StartedAt, c.End = driver.Running, proto.Reason{}, started, nil
	c.agent = newAgent(e, c)
	e.notify(c.Sandbox)
}

// end ends the container's run, if it has one, with the files that last only for a run.
func (e *Engine) end(c *container, end driver.End) {
	if c.State == driver.Created || c.State == driver.Exited {
		return
	}
	if c.pending != nil {
		c.pending.Stop()
	}
	if c.agent != nil {
		c.agent.exit()
	}
	if end.At = time.Now(); end.ExitCode == exitPanicked {
		c.console = []driver.ConsoleLine{{Time: end.At, Stream: proto.Stderr, Text: "panic: the fake agent was told to crash"}}
	}
	c.State, c.Waiting, c.End, c.agent = driver.Exited, proto.Reason{}, &end, nil
	c.cutArchive()
	spec := c.Settings.Spec
	inMemory := slices.ContainsFunc(spec.Tmpfs, func(t proto.Tmpfs) bool { return t.Path == spec.WorkspacePath() })
	if inMemory || e.options.Pods && spec.Storage == proto.StorageEphemeral {
		c.workspace = newTree(spec.WorkspacePath())
	}
	if e.options.Pods {
		c.root = newRoot()
	}
	e.notify(c.Sandbox)
}

func (e *Engine) setPaused(c *container, paused bool) {
	if c.State = driver.Running; paused {
		c.State = driver.Paused
	}
	c.agent.set(func() { c.agent.paused = paused })
	e.notify(c.Sandbox)
}

// rename parks a container at a time, or makes it the primary one if the time is zero.
func (e *Engine) rename(c *container, at time.Time) error {
	name := containerName(c.Sandbox)
	if !at.IsZero() {
		name, at = driver.BackupName(name, at), time.Unix(at.Unix(), 0)
	}
	if e.find(c.Sandbox, func(other *container) bool { return other != c && other.Name == name }) != nil {
		return proto.CodeInternal.Errorf("cannot rename the container: the name %s is taken", name)
	}
	c.Name, c.ParkedAt = name, at
	e.notify(c.Sandbox)
	return nil
}

func (e *Engine) remove(c *container) {
	e.end(c, endKilled)
	e.users[c.Settings.Spec.Image]--
	s := e.sandboxes[c.Sandbox]
	if s.containers = slices.DeleteFunc(s.containers, func(other *container) bool { return other == c }); len(s.containers) == 0 && len(s.volumes) == 0 {
		delete(e.sandboxes, c.Sandbox)
	}
	e.notify(c.Sandbox)
}

// removeVolumes removes those of a sandbox's volumes that match, unless a container uses one.
func (e *Engine) removeVolumes(name string, match func(driver.Settings) bool) error {
	if e.find(name, func(c *container) bool { return c.Settings.Spec.Storage != proto.StorageEphemeral && match(c.Settings) }) != nil {
		return proto.CodeBusy.Errorf("cannot remove the volume of %s: a container uses it", name)
	}
	if s := e.sandboxes[name]; s != nil {
		if s.volumes = slices.DeleteFunc(s.volumes, func(v *volume) bool { return match(v.Settings) }); len(s.containers)+len(s.volumes) == 0 {
			delete(e.sandboxes, name)
		}
	}
	return nil
}
