// Package driver is what the supervisor asks of a container engine. A driver reports what
// exists and does what it is told. It holds no policy.
//
// Every engine is shown in one shape. A sandbox has at most one primary container, any
// number of parked ones, and perhaps a workspace volume. A container is made once, and
// can then be started and stopped many times.
//
// Every driver is a [Driver]. What only some engines can do is an optional interface, such
// as [Pauser], which callers find with a type assertion.
//
// Errors carry a [proto.Code]: CodeEngineUnreachable if the engine cannot be asked,
// CodeSandboxMissing if the container is not there, and CodeUnsupported for what the
// engine cannot do. Methods are safe for concurrent use, and those that change a
// container succeed if it is already as wanted.
package driver

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Driver runs the sandboxes of one namespace on one engine.
type Driver interface {
	Engine
	Files
}

// An Engine observes and changes containers, and reaches their agents.
type Engine interface {
	// Capabilities never change, and asking costs nothing.
	Capabilities() Capabilities
	// Validate refuses a spec that this engine cannot honour, and warns of what it
	// honours differently. It asks the engine nothing.
	Validate(spec proto.Spec) (warnings []string, err error)

	// Observe returns what exists of one sandbox. It reflects every call that has returned.
	// If the engine cannot be asked it fails, and never reports an absence.
	Observe(ctx context.Context, sandbox string) (Observation, error)
	// List returns every sandbox of which something exists, by name.
	List(ctx context.Context) (map[string]Observation, error)
	// Watch calls changed with a sandbox's name when it may have changed, until ctx ends.
	// An empty name means that any may have: the engine was found, lost or found again.
	// changed must not block. Call Watch once: the details of an [End] come from it.
	Watch(ctx context.Context, changed func(sandbox string))

	// Create makes the primary container, not yet started, and the volume if one is wanted
	// and there is none. A new volume starts with the image's files at the workspace's path,
	// and the container's settings have [proto.WorkspaceWorkDir] replaced by that path.
	// For a [Puller], a missing image is CodeImageNotFound. If the name is taken, the error
	// is CodeSandboxExists.
	Create(ctx context.Context, settings Settings) (Ref, error)
	// Start runs a container with the current agent. It does not wait for the agent, and
	// the container may be [Pending] afterwards.
	Start(ctx context.Context, ref Ref) error
	// Stop ends a container, paused or not, and waits. The agent is killed if it has not
	// exited after grace; zero kills at once.
	Stop(ctx context.Context, ref Ref, grace time.Duration) error
	// Park makes the stopped primary container a backup, named for the time given.
	Park(ctx context.Context, ref Ref, at time.Time) error
	// Unpark makes a backup the primary container, of which there must be none.
	Unpark(ctx context.Context, ref Ref) error
	// Remove removes a container in any state, and keeps the workspace volume.
	Remove(ctx context.Context, ref Ref) error
	// RemoveVolume removes the workspace volume and whatever else is left of a sandbox
	// with no containers. It is the last step of every deletion, whatever the storage.
	RemoveVolume(ctx context.Context, sandbox string) error

	// Dial connects to the agent of a running container. It waits briefly for an agent that
	// is starting, then fails with CodeAgentUnreachable. Requests need [Container.Token].
	Dial(ctx context.Context, ref Ref) (net.Conn, error)
}

// Files reaches a container in any state, without its agent's help where the engine allows.
type Files interface {
	// ReadArchive returns a path as a tar stream whose top entry is the path's base name.
	// The sandbox wrote it, so it is hostile and has no bound. A missing path is CodeFileNotFound.
	//
	// An open archive never holds up a method of [Engine]. If the container crashes or is
	// changed meanwhile, reading may fail.
	ReadArchive(ctx context.Context, ref Ref, path string) (io.ReadCloser, error)
	// WriteArchive unpacks a tar stream, owners included, into a directory.
	// Where a container keeps its files, they are on disk when it returns.
	WriteArchive(ctx context.Context, ref Ref, dir string, archive io.Reader) error
	// Console returns the last lines, at most [ConsoleLimit] bytes of them, that the agent
	// itself printed after a time.
	Console(ctx context.Context, ref Ref, after time.Time) ([]ConsoleLine, error)
}

// A Puller needs an image on its host before Create. Other engines pull as they start a container.
type Puller interface {
	// HasImage reports whether Create needs no Pull first.
	HasImage(ctx context.Context, image string) (bool, error)
	// Pull fetches an image, and calls progress whenever there is some.
	Pull(ctx context.Context, image string, progress func(string)) error
}

// A Pauser can freeze a container's processes. No other engine reports a container as [Paused].
type Pauser interface {
	Pause(ctx context.Context, ref Ref) error
	Unpause(ctx context.Context, ref Ref) error
}

// A Committer can make images.
type Committer interface {
	// Commit makes an image of a container's files outside its volumes and mounts, with the
	// settings of the image that it came from.
	Commit(ctx context.Context, ref Ref, image string) (proto.Image, error)
}

// A DiskMeter can measure a container. No other engine reports a soft disk limit.
type DiskMeter interface {
	// DiskUsed measures what a container has written, its workspace included. It is slow.
	DiskUsed(ctx context.Context, ref Ref) (int64, error)
}

// An Updater can change a container in any state, without restarting it.
type Updater interface {
	// Update gives a container the parts of settings that [Settings.Updated] copies, and ignores the others.
	// They are kept on the engine, so the settings of the container and its volume show them from
	// then on. What cannot change in place is refused with CodeUnsupported, and nothing changes.
	Update(ctx context.Context, ref Ref, settings Settings) error
}

// A CapacityReporter runs all its containers on one host.
type CapacityReporter interface {
	// Capacity returns how much of each resource the host has. Zero stands for not known.
	Capacity(ctx context.Context) (proto.Limits, error)
}

// ErrStaleLink is wrapped by an error of Dial when the agent can never be reached, because
// the directory that it shared with the host was removed. A restart of the container mends it.
var ErrStaleLink = errors.New("the directory that the sandbox shared with the host was removed")

// ErrLinkRefused is wrapped by an error of Dial when a new agent has tried to connect, and the host
// has refused it. Waiting does not mend that.
var ErrLinkRefused = errors.New("its agent cannot connect to the supervisor")

// ErrWedged is wrapped by an error of Start that trying again does not mend, and a new container does.
var ErrWedged = errors.New("the engine was cut off in an earlier start of it")

// ErrBusy is wrapped, with CodeBusy, by the error of a call that the engine cannot take while an
// archive of the container is open. The methods of [Engine] and Unpause never return it.
var ErrBusy = errors.New("a backup or download of its files is under way")

// Capabilities are the ways in which engines differ that no optional interface shows.
type Capabilities struct {
	// PIDLimit is false where a spec must have no limit on processes, not even a default one.
	PIDLimit bool
	// KeepsFiles is true where a stopped container keeps its files. Elsewhere only the
	// volume is kept, and each start makes the rest afresh.
	KeepsFiles bool
}

// A Ref names one container for its whole life, parked or not.
type Ref struct {
	Sandbox string
	ID      string
}

// Settings are what a container is made from. They are kept with it, so that a
// supervisor that has lost its store can adopt it.
type Settings struct {
	// ID and RunID are the sandbox's.
	ID        string    `json:"id"`
	RunID     string    `json:"run_id"`
	CreatedAt time.Time `json:"created_at"`
	// Operation is the id of the create or rebuild that made this container.
	Operation string `json:"operation,omitempty"`
	// Pool is set if the sandbox was made for one.
	Pool *proto.Membership `json:"pool,omitempty"`
	// Spec has its defaults filled in.
	Spec proto.Spec `json:"spec"`
	// Origin is set if the sandbox was made from a snapshot, or reset to one.
	Origin *proto.Origin `json:"origin,omitempty"`
	// Generation tells the workspace volumes of one sandbox apart. It is empty until a reset makes a second one.
	Generation string `json:"generation,omitempty"`
}
