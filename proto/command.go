package proto

import "time"

// MainCommandID is the id of the command given after "--".
const MainCommandID = "main"

// A CommandState says how far a command has come.
type CommandState string

// Command states. A command is queued while its session runs an earlier one.
const (
	CommandQueued  CommandState = "queued"
	CommandRunning CommandState = "running"
	CommandEnded   CommandState = "ended"
)

// A Command is one that is running or ended recently.
type Command struct {
	ID    string       `json:"id"`
	State CommandState `json:"state"`
	// Text is the command as a person would type it, cut if it is long.
	Text      string    `json:"command"`
	Session   string    `json:"session,omitempty"`
	Terminal  bool      `json:"terminal,omitempty"`
	PID       int       `json:"pid,omitempty"`
	StartedAt time.Time `json:"started_at"`
	Tag       string    `json:"tag,omitempty"`
	// Invocation is set in a list that asks for it, for a command that is running.
	Invocation *Invocation `json:"invocation,omitempty"`
	// Result is set once it has ended. In a list it has no output.
	Result *Result `json:"result,omitempty"`
	// Killed lists, in the reply to a kill, the first 32 of the processes that it ended. KilledCount counts them all.
	Killed      []Process `json:"killed,omitempty"`
	KilledCount int       `json:"killed_count,omitempty"`
}

// An Invocation is what a command's request gave. A command has none if that was more than 32 KiB, or is not to be recorded.
type Invocation struct {
	Argv   []string          `json:"argv,omitempty"`
	Script string            `json:"script,omitempty"`
	Cwd    string            `json:"cwd,omitempty"`
	Env    map[string]string `json:"env,omitempty"`
}

// A CommandFilter narrows a list of commands.
type CommandFilter struct {
	// Running leaves out those that are queued or have ended.
	Running bool   `query:"running"`
	PID     int    `query:"pid"`
	Tag     string `query:"tag"`
	// Invocation asks for what each command was started with. A read-only token may not.
	Invocation bool `query:"invocation"`
}

// Matches reports whether c belongs in the list.
func (f CommandFilter) Matches(c *Command) bool {
	return (!f.Running || c.State == CommandRunning) && (f.PID == 0 || f.PID == c.PID) && (f.Tag == "" || f.Tag == c.Tag)
}

// A KillRequest ends a command and all its descendants, even those left behind
// by a command that has ended: TERM, then KILL.
type KillRequest struct {
	// Grace is the time between the two. Zero means the agent's default.
	Grace Millis `json:"grace_ms,omitempty"`
	// Reason goes into the result's message.
	Reason string `json:"reason,omitempty"`
	// Limit names a limit that the caller is enforcing, and goes into the result's LimitsHit.
	Limit Limit `json:"limit,omitempty"`
}

// A SignalRequest signals a command's process group, as a terminal would.
type SignalRequest struct {
	// Signal is a name, with or without SIG, or a number.
	Signal string `json:"signal"`
}

// An InputRequest writes to a command that was started with OpenStdin or a Terminal.
type InputRequest struct {
	Data     string   `json:"data,omitempty"`
	Encoding Encoding `json:"encoding,omitempty"`
	// Close ends the input after Data.
	Close bool `json:"close,omitempty"`
}

// A Stream is one of a command's two outputs.
type Stream string

// Streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// An ExpectRequest reads a command's output from Offset until a pattern matches,
// the command ends or the time is up. None of these disturbs the command.
type ExpectRequest struct {
	// Patterns are regular expressions, in RE2 syntax.
	Patterns []string `json:"patterns,omitempty"`
	// Stream is stdout unless given.
	Stream Stream `json:"stream,omitempty"`
	Offset int64  `json:"offset,omitempty"`
	// Timeout is how long to wait. Zero returns what is there.
	Timeout  Millis   `json:"timeout_ms,omitempty"`
	Encoding Encoding `json:"encoding,omitempty"`
}

// An ExpectReply is what an ExpectRequest read.
type ExpectReply struct {
	// Output is what came before the match, or all that came if nothing matched.
	Output string `json:"output"`
	// Pattern is the index of the pattern that matched, or null.
	Pattern *int   `json:"pattern"`
	Match   string `json:"match,omitempty"`
	// NextOffset is where the next read goes on.
	NextOffset int64 `json:"next_offset"`
	// Skipped counts bytes past Offset that were no longer kept.
	Skipped int64 `json:"skipped_bytes,omitempty"`
	// Result, with no output, is set once the command has ended and all is read.
	Result *Result `json:"result,omitempty"`
}

// A CommandQuery asks for one command.
type CommandQuery struct {
	WaitQuery
	// Encoding is that of the result's output. The default is the request's.
	Encoding Encoding `query:"encoding"`
}

// An AttachQuery says where in each stream a reader starts.
type AttachQuery struct {
	StdoutOffset int64 `query:"stdout_offset"`
	StderrOffset int64 `query:"stderr_offset"`
	// Live starts at the present end of both streams instead. The reader gets every later byte, and the command waits for it.
	Live bool `query:"live"`
}
