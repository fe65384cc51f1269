// Package driver is what the supervisor asks of a container engine. A driver reports
// what is and does what it is told; it holds no policy.
//
// Every engine is shown in one shape. A sandbox has at most one primary container, any
// number of parked ones, and perhaps a workspace volume. A container is made once, and
// can then be started and stopped many times.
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
	Observer
	Runtime
	Recorder

	// Capabilities never change, and asking costs nothing.
	Capabilities() Capabilities
	// Check tests what the driver needs of the engine and the host.
	Check(ctx context.Context) []proto.Check
	// Close drops the driver's connections. It disturbs no sandbox.
	Close() error
}

// An Observer looks at the engine and changes nothing. A look that fails is an error,
// never an absence.
type Observer interface {
	// Observe returns what exists of one sandbox. It reflects every call that has returned.
	Observe(ctx context.Context, sandbox string) (Observation, error)
	// List returns every sandbox of which something exists, by name.
	List(ctx context.Context) (map[string]Observation, error)
	// Watch calls changed with a sandbox's name when it may have changed, until ctx ends.
	// An empty name means that any may have: the engine was found, lost or found again.
	// changed must not block. Call Watch once: the details of an [End] come from it.
	Watch(ctx context.Context, changed func(sandbox string))
}

// A Runtime changes containers and reaches their agents.
type Runtime interface {
	// Validate refuses a spec that this engine cannot honour, and warns of what it
	// honours differently. It asks the engine nothing.
	Validate(spec proto.Spec) (warnings []string, err error)
	// HasImage reports whether Create needs no Pull first.
	HasImage(ctx context.Context, image string) (bool, error)
	// Pull fetches an image, telling progress whenever there is some. An engine that
	// pulls as it starts a container returns at once.
	Pull(ctx context.Context, image string, progress func(string)) error
	// Create makes the primary container, not yet started, and the volume if one is wanted
	// and there is none. It never pulls: a missing image is CodeImageNotFound. If the name
	// is taken, the error is CodeSandboxExists.
	Create(ctx context.Context, settings Settings) (Ref, error)
	// Start runs a container with the current agent. It does not wait for the agent, and
	// the container may be [Pending] afterwards.
	Start(ctx context.Context, ref Ref) error
	// Stop ends a container, paused or not, and waits. The agent is killed if it has not
	// left after grace; zero kills at once.
	Stop(ctx context.Context, ref Ref, grace time.Duration) error
	Pause(ctx context.Context, ref Ref) error
	Unpause(ctx context.Context, ref Ref) error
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
	// WriteArchive unpacks a tar stream, owners included, into a directory of a container in any state.
	// Where a container keeps its files, they are on disk when it returns.
	WriteArchive(ctx context.Context, ref Ref, dir string, archive io.Reader) error
	// Commit makes an image of a container's files, with the settings of the image that it came from.
	Commit(ctx context.Context, ref Ref, image string) (proto.Image, error)
}

// A Recorder reads from a container in any state, without its agent's help where the engine allows.
type Recorder interface {
	// ReadArchive returns a path as a tar stream whose top entry is the path's base name.
	// The sandbox wrote it, so it is hostile and has no bound. A missing path is CodeFileNotFound.
	ReadArchive(ctx context.Context, ref Ref, path string) (io.ReadCloser, error)
	// Console returns the last lines, at most [ConsoleLimit] bytes of them, that the agent
	// itself printed after a time.
	Console(ctx context.Context, ref Ref, after time.Time) ([]ConsoleLine, error)
	// DiskUsed measures what a container has written, its workspace included. It is slow.
	DiskUsed(ctx context.Context, ref Ref) (int64, error)
}

// ErrStaleLink is wrapped by an error of Dial when the agent can never be reached, because
// the directory that it shared with the host was removed. A restart of the container mends it.
var ErrStaleLink = errors.New("the directory that the sandbox shared with the host was removed")

// ErrWedged is wrapped by an error of Start that trying again does not mend, and a new container does.
var ErrWedged = errors.New("the engine was cut off in an earlier start of it")

// Capabilities say what an engine can do.
type Capabilities struct {
	// Name is the driver's name, as --driver takes it.
	Name string
	// Pause and Commit are false where those methods are unsupported.
	Pause  bool
	Commit bool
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
	// Spec has its defaults filled in.
	Spec proto.Spec `json:"spec"`
}
