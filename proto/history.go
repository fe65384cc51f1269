package proto

import (
	"encoding/json"
	"time"
)

// A CallKind groups routes in history.
type CallKind string

// Call kinds.
const (
	CallLifecycle CallKind = "lifecycle"
	CallExec      CallKind = "exec"
	CallCommand   CallKind = "command"
	CallSession   CallKind = "session"
	CallFile      CallKind = "file"
	CallPort      CallKind = "port"
	CallInspect   CallKind = "inspect"
)

// A CallState says whether a call got its answer.
type CallState string

// Call states. A call is lost if the sandbox or the supervisor ended under it.
const (
	CallPending  CallState = "pending"
	CallAnswered CallState = "answered"
	CallLost     CallState = "lost"
)

// A Call is one entry in a sandbox's history. It is recorded before it is forwarded.
type Call struct {
	Seq       int64     `json:"seq"`
	Time      time.Time `json:"time"`
	RequestID string    `json:"request_id"`
	RunID     string    `json:"run_id"`
	Caller    string    `json:"caller"`
	Kind      CallKind  `json:"kind"`
	// Route is the name of the route, and Path what was asked for, with its query.
	Route RouteName `json:"route"`
	Path  string    `json:"path"`
	// Summary is the call in a line, such as a command's text.
	Summary   string    `json:"summary"`
	CommandID string    `json:"command_id,omitempty"`
	State     CallState `json:"state"`
	Status    int       `json:"status,omitempty"`
	Duration  Millis    `json:"duration_ms"`
	// Request is the JSON body, if the route has one.
	Request json.RawMessage `json:"request,omitempty"`
	// Result is what became of the command that it started, with its output capped.
	Result *Result `json:"result,omitempty"`
	Error  *Error  `json:"error,omitempty"`
	// Response is the start of any other JSON reply.
	Response string `json:"response,omitempty"`
	// Upload is the file, archive or input that it sent.
	Upload *Upload `json:"upload,omitempty"`
	// Masked is true if a secret was masked in the command's text, which therefore cannot be replayed.
	Masked bool `json:"masked,omitempty"`
}

// An Upload is data that a call sent into a sandbox.
type Upload struct {
	Size int64 `json:"size_bytes"`
	// Kept is false if it was too large to keep for replay.
	Kept bool `json:"kept"`
	// Data is set only in an export.
	Data []byte `json:"data,omitempty"`
}

// ExportVersion is the version of the export format that this release writes.
const ExportVersion = 1

// An ExportHeader is the first line of an exported history. Each later line is a Call.
type ExportHeader struct {
	Version    int       `json:"bulkhead_history"`
	ExportedAt time.Time `json:"exported_at"`
	Spec       Spec      `json:"spec"`
	// Interruptions are the times, oldest first, at which something other than its
	// commands ended the sandbox's processes.
	Interruptions []Interruption `json:"interruptions,omitempty"`
	// Revisions are the images, limits and network rules that it has had, oldest first. Spec has only the latest.
	Revisions []Revision `json:"revisions,omitempty"`
}

// A Revision holds the settings of a sandbox that can change, as they were from one time on.
type Revision struct {
	At time.Time `json:"at"`
	// Operation is the id of the rebuild or reset that made its container, if one did.
	Operation string `json:"operation,omitempty"`
	Image     string `json:"image"`
	// ImageID is the engine's id of that image, and ImageDigest the name by which a registry serves
	// exactly it. Each is left out where the engine does not say.
	ImageID     string `json:"image_id,omitempty"`
	ImageDigest string `json:"image_digest,omitempty"`
	// From is the id of the snapshot that Image belongs to, if there is one.
	From   string   `json:"from,omitempty"`
	Limits Limits   `json:"limits,omitzero"`
	Allow  []string `json:"allow,omitzero"`
}

// An Interruption is an end of a sandbox's processes that a replay cannot cause by repeating calls.
type Interruption struct {
	At     time.Time `json:"at"`
	Reason Reason    `json:"reason"`
}

// A ReplayQuery says how to run a history again in a fresh sandbox.
type ReplayQuery struct {
	// Into names the fresh sandbox. Left out, a name is made up.
	Into string `query:"into"`
	// Until is the last call to run: a sequence number, a request or command id, or a time.
	Until string `query:"until"`
	// DryRun lists the steps and runs nothing.
	DryRun bool `query:"dry_run"`
	// WithMounts gives the fresh sandbox the original's host mounts.
	WithMounts bool `query:"with_mounts"`
	// Compare says what of a command must be as recorded. The default is its output.
	Compare Comparison `query:"compare"`
	// Ignore holds regular expressions. What they match is removed from both outputs before they are compared.
	Ignore []string `query:"ignore"`
}

// A Comparison says what a replay compares.
type Comparison string

// Comparisons. Output includes the status.
const (
	CompareOutput Comparison = "output"
	CompareStatus Comparison = "status"
)

// A Verdict says how a replayed step compares with its record.
type Verdict string

// Verdicts.
const (
	VerdictPlanned Verdict = "planned"
	VerdictSame    Verdict = "same"
	VerdictDiffers Verdict = "differs"
	VerdictSkipped Verdict = "skipped"
	// VerdictNotCompared is for a step that was run, but whose end is not in the record.
	VerdictNotCompared Verdict = "not_compared"
)

// A ReplayStep is one call of a replay.
type ReplayStep struct {
	Seq     int64   `json:"seq"`
	Summary string  `json:"summary"`
	Verdict Verdict `json:"verdict"`
	// Detail says what differs, or why the step could not be replayed.
	Detail string `json:"detail,omitempty"`
}

// A Replay is the report of running a history again.
type Replay struct {
	// Sandbox is the fresh sandbox, which is left for inspection.
	Sandbox         string       `json:"sandbox,omitempty"`
	Steps           []ReplayStep `json:"steps"`
	FirstDifference *ReplayStep  `json:"first_difference,omitempty"`
	Warnings        []string     `json:"warnings,omitempty"`
}
