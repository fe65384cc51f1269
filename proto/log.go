package proto

import "time"

// A LogName is one of a sandbox's logs.
type LogName string

// An agent writes the first three. A supervisor keeps those, and adds the rest.
const (
	LogCommand    LogName = "command.log"
	LogAccess     LogName = "access.log"
	LogAgent      LogName = "agent.log"
	LogConsole    LogName = "console.log"
	LogSupervisor LogName = "supervisor.log"
)

// A Level is the severity of a log record.
type Level string

// Levels.
const (
	LevelDebug Level = "DEBUG"
	LevelInfo  Level = "INFO"
	LevelWarn  Level = "WARN"
	LevelError Level = "ERROR"
)

// A LogRecord is one line of a log.
type LogRecord struct {
	Time  time.Time `json:"time"`
	Level Level     `json:"level"`
	// Boot and Seq order an agent's records across its three logs. Seq counts from
	// 1 in each boot and skips no number, so a jump is a loss.
	Boot      string  `json:"boot,omitempty"`
	Seq       int64   `json:"seq,omitempty"`
	Log       LogName `json:"log"`
	Sandbox   string  `json:"sandbox,omitempty"`
	RunID     string  `json:"run_id,omitempty"`
	RequestID string  `json:"request_id,omitempty"`
	CommandID string  `json:"command_id,omitempty"`
	Message   string  `json:"msg"`

	// A request, in access.log.
	Method   string `json:"method,omitempty"`
	Path     string `json:"path,omitempty"`
	Status   int    `json:"status,omitempty"`
	Duration Millis `json:"duration_ms,omitempty"`

	// A command's start or result, in command.log.
	Command string  `json:"command,omitempty"`
	Session string  `json:"session,omitempty"`
	Result  *Result `json:"result,omitempty"`

	// Stream is set where Message is output of the main command or of the agent.
	Stream Stream `json:"stream,omitempty"`
	// Event is set where the record belongs in the sandbox's timeline too.
	Event    EventType `json:"event,omitempty"`
	Pressure *Pressure `json:"pressure,omitempty"`
	// Who, From, To, Health and Reason are as in the [Event], in supervisor.log.
	Who    string     `json:"who,omitempty"`
	From   State      `json:"from,omitempty"`
	To     State      `json:"to,omitempty"`
	Health Health     `json:"health,omitempty"`
	Reason ReasonCode `json:"reason,omitempty"`
	// Gap is set on a record that stands for lost ones.
	Gap *LogGap `json:"gap,omitempty"`
}

// A LogGap measures what was lost. Where the size is not known, both fields are left out.
type LogGap struct {
	Records int64 `json:"records,omitempty"`
	Bytes   int64 `json:"bytes,omitempty"`
}

// A JournalQuery asks an agent for its records after a position, one per line: the
// rest of that boot, then later boots. With no Boot it starts at the oldest kept.
type JournalQuery struct {
	Boot  string `query:"boot"`
	After int64  `query:"after"`
	// Follow keeps the reply open for new records.
	Follow bool `query:"follow"`
}

// A LogInfo describes a log that a supervisor keeps.
type LogInfo struct {
	Name       LogName   `json:"name"`
	Size       int64     `json:"size_bytes"`
	ModifiedAt time.Time `json:"modified_at"`
}

// A LogQuery searches the logs that a supervisor keeps. The reply is one LogMatch
// per line, oldest first.
type LogQuery struct {
	// Keywords are regular expressions that must all match, in any case.
	Keywords []string `query:"keyword"`
	// Filters compare fields, such as status>=500 or level=ERROR.
	Filters []string  `query:"filter"`
	Logs    []string  `query:"log"`
	Since   time.Time `query:"since"`
	Until   time.Time `query:"until"`
	// Context is how many lines of the same log to send around a match.
	Context int `query:"context"`
	// Last keeps only the newest matches. Zero keeps all.
	Last int `query:"last"`
	// Follow keeps the reply open for new matches.
	Follow bool `query:"follow"`
}

// A LogMatch is a record that a search found.
type LogMatch struct {
	LogRecord
	// Context is true for a record that is only near a match.
	Context bool `json:"context,omitempty"`
}
