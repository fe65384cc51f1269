package sandbox

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/store"
)

var errNotWired = proto.CodeUnsupported.Errorf("cannot manage sandboxes: no driver is wired in")

// A Manager keeps the sandboxes of one namespace. A ref is a sandbox's name or id.
type Manager struct{}

// Open claims the namespace on this host and loads the records. engine is a driver.Driver.
// Lines about one sandbox are logged with the attributes sandbox, sandbox_id and run_id.
func Open(ctx context.Context, config Config, engine any, db *store.Store, observer Observer, log *slog.Logger) (*Manager, error) {
	return nil, errNotWired
}

// Run keeps the sandboxes until ctx ends, and then leaves them as they are.
func (m *Manager) Run(ctx context.Context) error { return errNotWired }

// Ready is closed once the engine has first been asked, whatever it answered.
func (m *Manager) Ready() <-chan struct{} { return nil }

// Alive returns nil while every loop makes progress, whether or not the engine is up.
func (m *Manager) Alive() error { return errNotWired }

// EngineError says why the engine cannot be asked, or is nil.
func (m *Manager) EngineError() error { return errNotWired }

// Create records a sandbox, and returns the operation that makes it.
func (m *Manager) Create(ctx context.Context, by Caller, spec proto.Spec) (proto.Operation, error) {
	return proto.Operation{}, errNotWired
}

// Change begins a start, stop, pause or delete.
func (m *Manager) Change(ctx context.Context, by Caller, ref string, kind proto.OperationKind) (proto.Operation, error) {
	return proto.Operation{}, errNotWired
}

// Rebuild begins a rebuild.
func (m *Manager) Rebuild(ctx context.Context, by Caller, ref string, req proto.RebuildRequest) (proto.Operation, error) {
	return proto.Operation{}, errNotWired
}

// Operation returns an operation when it has ended, or as it stands when ctx ends, which is no error.
func (m *Manager) Operation(ctx context.Context, id string) (proto.Operation, error) {
	return proto.Operation{}, errNotWired
}

// Identify resolves ref cheaply. A name means the sandbox that has it, or else the last that had it.
func (m *Manager) Identify(ref string) (Identity, error) { return Identity{}, errNotWired }

// Status says where a sandbox stands, deleted ones included.
func (m *Manager) Status(ref string) (proto.Sandbox, error) { return proto.Sandbox{}, errNotWired }

// List returns the sandboxes that match, by name.
func (m *Manager) List(q proto.SandboxQuery) []proto.Sandbox { return nil }

// Spec returns a sandbox's settings with nothing masked.
func (m *Manager) Spec(ref string) (proto.Spec, error) { return proto.Spec{}, errNotWired }

// Extend moves a sandbox's deadlines later.
func (m *Manager) Extend(ctx context.Context, ref string, req proto.ExtendRequest) (proto.Sandbox, error) {
	return proto.Sandbox{}, errNotWired
}

// Commit makes an image of a sandbox.
func (m *Manager) Commit(ctx context.Context, ref string, req proto.CommitRequest) (proto.Image, error) {
	return proto.Image{}, errNotWired
}

// Backup returns the workspace as a tar archive.
func (m *Manager) Backup(ctx context.Context, ref string) (io.ReadCloser, error) {
	return nil, errNotWired
}

// Restore unpacks a backup into the workspace.
func (m *Manager) Restore(ctx context.Context, ref string, archive io.Reader) error {
	return errNotWired
}

// Download is download_archive for a sandbox that Connect refused as paused or not running.
func (m *Manager) Download(ctx context.Context, ref string, q proto.FileQuery) (io.ReadCloser, error) {
	return nil, errNotWired
}

// ReadFile is read_file for such a sandbox.
func (m *Manager) ReadFile(ctx context.Context, ref string, q proto.FileQuery) (io.ReadCloser, error) {
	return nil, errNotWired
}

// StatFile is stat_file for such a sandbox.
func (m *Manager) StatFile(ctx context.Context, ref string, q proto.FileQuery) (proto.FileInfo, error) {
	return proto.FileInfo{}, errNotWired
}

// ListFiles is list_files for such a sandbox.
func (m *Manager) ListFiles(ctx context.Context, ref string, q proto.FileQuery) ([]proto.FileInfo, error) {
	return nil, errNotWired
}

// ProbeNow asks for a probe at once. It does not wait.
func (m *Manager) ProbeNow(id string) {}

// An Agent is the link to one run of a sandbox's agent.
type Agent struct {
	Identity
	// Boot is the agent's own name for this run. Container is the driver's id for its container.
	Boot, Container string
	// PID is the agent's process id on this host, or zero.
	PID int
	// Client calls the agent. Transport is a pool for raw requests to http://agent/v1/…, and Dial
	// makes a connection outside it; with those two, send Token as a bearer if it is set.
	Client    *client.Agent
	Transport http.RoundTripper
	Dial      func(context.Context) (net.Conn, error)
	Token     string
}

// Context ends when the agent is gone.
func (a *Agent) Context() context.Context { return nil }

// A Call is one use of an agent. Until it is closed, the sandbox is not idle.
type Call struct{ Agent *Agent }

// Connect begins a call. It waits briefly for a sandbox that is on its way up, and otherwise fails at
// once with the sandbox's state and hint.
func (m *Manager) Connect(ctx context.Context, ref string) (*Call, error) { return nil, errNotWired }

// Context ends with the one given to Connect, or when the sandbox ends or is paused under the call.
func (c *Call) Context() context.Context { return nil }

// Explain turns a broken connection into its cause, waiting briefly for the engine's word:
// sandbox_paused, sandbox_not_running, sandbox_missing or else agent_unreachable.
func (c *Call) Explain(err error) error { return err }

// Passive keeps a call that only looks from counting as activity.
func (c *Call) Passive() {}

// Close ends the call.
func (c *Call) Close() {}
