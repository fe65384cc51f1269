package proto

// Output caps.
const (
	// DefaultMaxOutput covers stdout and stderr together.
	DefaultMaxOutput = 1 << 20
	// TailSize is how much is kept from the end of a stream that was cut.
	TailSize = 4 << 10
)

// An Encoding says how bytes are carried in a JSON string.
type Encoding string

// Encodings. Text, the default, replaces each byte that is not UTF-8 with U+FFFD.
const (
	EncodingText   Encoding = "text"
	EncodingBase64 Encoding = "base64"
)

// An ExecRequest starts one command. It has either Argv or Script.
type ExecRequest struct {
	// ID names the command. A request that repeats an id gets the first one's
	// result and runs nothing, or is refused if it differs from the first. Left out, it is made up.
	ID string `json:"id,omitempty"`
	// Argv is the program and its arguments. No shell reads it.
	Argv []string `json:"argv,omitempty"`
	// Script is shell text, for Session or else for a shell of its own.
	Script string `json:"script,omitempty"`
	// Session names the live shell that runs Script. It is made on first use, with
	// this request's Cwd, Env and User, and merges both streams into stdout.
	Session string `json:"session,omitempty"`
	Cwd     string `json:"cwd,omitempty"`
	// Env is added to the image's environment.
	Env map[string]string `json:"env,omitempty"`
	// EmptyEnv starts from no environment instead of the image's.
	EmptyEnv bool `json:"empty_env,omitempty"`
	// User is NAME, UID, NAME:GROUP or UID:GID. The default is the sandbox's user.
	User string `json:"user,omitempty"`
	// Login sets USER and LOGNAME to the user's name, and makes an empty or relative Cwd start in that
	// user's home. It is not for a session.
	Login bool `json:"login,omitempty"`
	// Tag is a name to find the command by, of up to 256 bytes. Unlike an id, many commands may have it.
	Tag string `json:"tag,omitempty"`
	// Stdin is the command's input, in Encoding. With none, and no OpenStdin, it reads /dev/null.
	Stdin string `json:"stdin,omitempty"`
	// OpenStdin keeps stdin open for input that is sent later.
	OpenStdin bool `json:"open_stdin,omitempty"`
	// Terminal puts the command on a pty, which merges both streams into stdout.
	Terminal *WindowSize `json:"terminal,omitempty"`
	// MergeStreams sends stderr to stdout, in the order written.
	MergeStreams bool `json:"merge_streams,omitempty"`
	// Timeout ends the command and all its descendants. Zero means none.
	Timeout Millis `json:"timeout_ms,omitempty"`
	// MaxOutput caps the result's stdout and stderr together. Zero means DefaultMaxOutput.
	MaxOutput int64 `json:"max_output_bytes,omitempty"`
	// Encoding applies to Stdin and to the result's output.
	Encoding Encoding `json:"encoding,omitempty"`
	// NoRecord keeps the command's text, input and output out of history and logs. They
	// still show that it ran and how it ended, and its id still runs only once.
	NoRecord bool `json:"no_record,omitempty"`
}

// NotRecorded stands for the text of a command that was started with NoRecord.
const NotRecorded = "(not recorded)"

// A WindowSize is the size of a terminal in characters.
type WindowSize struct {
	Rows uint16 `json:"rows"`
	Cols uint16 `json:"cols"`
}

// An Outcome says how a command ended.
type Outcome string

// Outcomes. Only the first three come with an exit code.
const (
	OutcomeExited     Outcome = "exited"
	OutcomeSignaled   Outcome = "signaled"
	OutcomeOOMKilled  Outcome = "oom_killed"
	OutcomeTimedOut   Outcome = "timed_out"
	OutcomeCanceled   Outcome = "canceled"
	OutcomeNotStarted Outcome = "not_started"
	OutcomeLost       Outcome = "lost"
)

// A Limit is a resource that a sandbox can run out of.
type Limit string

// Limits.
const (
	LimitMemory Limit = "memory"
	LimitPIDs   Limit = "pids"
	LimitDisk   Limit = "disk"
)

// A Result is what became of a command. A command that ran and failed is a
// result, not an error.
type Result struct {
	ID      string  `json:"id"`
	Outcome Outcome `json:"outcome"`
	// Fault says who is to blame, by counters and events. The exit code and the output have no part in it.
	Fault Fault `json:"fault,omitempty"`
	// SandboxStopped is true if the command was canceled because its sandbox was stopping.
	SandboxStopped bool `json:"sandbox_stopped,omitempty"`
	// Error says why a command was not started.
	Error *Error `json:"error,omitempty"`
	// ExitCode is 128+N after signal N, and null when the outcome has none.
	ExitCode *int `json:"exit_code"`
	// Signal is the name of the signal that ended it, such as SIGKILL.
	Signal *string `json:"signal"`
	// Stdout and Stderr are always the first bytes of each stream.
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	// StdoutTail and StderrTail are the last bytes of a stream that was cut.
	StdoutTail string `json:"stdout_tail,omitempty"`
	StderrTail string `json:"stderr_tail,omitempty"`
	// StdoutBytes and StderrBytes count all that was written.
	StdoutBytes int64 `json:"stdout_bytes"`
	StderrBytes int64 `json:"stderr_bytes"`
	// Truncated is true only if a byte was dropped. It never means failure.
	Truncated bool `json:"truncated"`
	// Encoding is that of the four output fields. It is left out for text.
	Encoding Encoding `json:"encoding,omitempty"`
	// LimitsHit is what the sandbox ran out of meanwhile, even if the command exited 0.
	LimitsHit []Limit `json:"limits_hit"`
	// Hits has the evidence for LimitsHit, and for a kill by the host's OOM killer, which is no limit of the sandbox.
	Hits []Hit `json:"hits,omitempty"`
	// NetworkFailure is denied or supervisor_away if the command failed, and the sandbox was kept from the network for that reason meanwhile.
	NetworkFailure NetworkVerdict `json:"network_failure,omitempty"`
	// Message is one plain sentence, if anything went wrong.
	Message  string `json:"message,omitempty"`
	Duration Millis `json:"duration_ms"`
	Usage    Usage  `json:"usage"`
	// Session is set for a command that ran in one.
	Session *SessionReport `json:"session,omitempty"`
}

// Usage is what a command and its descendants measurably used.
type Usage struct {
	CPU           Millis `json:"cpu_ms"`
	PeakMemory    int64  `json:"peak_memory_bytes"`
	PeakProcesses int    `json:"peak_processes"`
	Written       int64  `json:"written_bytes"`
}

// Exit statuses that stand in for an outcome with no exit code.
const (
	ExitTimedOut      = 124
	ExitFailure       = 125
	ExitNotExecutable = 126
	ExitNotFound      = 127
	ExitCanceled      = 130
)

// ExitStatus is the status that a program standing in for the command exits with.
func (r *Result) ExitStatus() int {
	switch {
	case r.ExitCode != nil:
		return *r.ExitCode
	case r.Outcome == OutcomeTimedOut:
		return ExitTimedOut
	case r.Outcome == OutcomeCanceled:
		return ExitCanceled
	case r.Error != nil && r.Error.Code == CodeProgramNotFound:
		return ExitNotFound
	case r.Error != nil && r.Error.Code == CodeNotExecutable:
		return ExitNotExecutable
	}
	return ExitFailure
}
