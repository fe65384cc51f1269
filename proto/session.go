package proto

import "time"

// A SessionRequest makes a named, live shell.
type SessionRequest struct {
	Name string            `json:"name"`
	Cwd  string            `json:"cwd,omitempty"`
	Env  map[string]string `json:"env,omitempty"`
	// EmptyEnv starts from no environment instead of the image's.
	EmptyEnv bool   `json:"empty_env,omitempty"`
	User     string `json:"user,omitempty"`
	// StartupFiles are sourced in order. One that fails does not fail the session.
	StartupFiles []string `json:"startup_files,omitempty"`
	// StartupTimeout bounds them. Zero means the agent's default.
	StartupTimeout Millis `json:"startup_timeout_ms,omitempty"`
}

// A Session is a named, live shell.
type Session struct {
	Name string `json:"name"`
	// Shell is the path of the program.
	Shell string `json:"shell"`
	// PID is left out while the shell has ended and no command has replaced it.
	PID       int       `json:"pid,omitempty"`
	User      string    `json:"user,omitempty"`
	Cwd       string    `json:"cwd"`
	CreatedAt time.Time `json:"created_at"`
	// CommandID names the command that it is running, if any.
	CommandID string `json:"command_id,omitempty"`
	// Notice says what a user might not expect, such as that the shell is not bash.
	Notice string `json:"notice,omitempty"`
	// StartupOutput is what the startup files printed. Only the reply to creation has it.
	StartupOutput string `json:"startup_output,omitempty"`
}

// A SessionReport says what became of the shell that a command ran in.
type SessionReport struct {
	Name string `json:"name"`
	// Fresh is true if the shell was started for this command.
	Fresh bool `json:"fresh,omitempty"`
	// Ended is true if the shell ended with this command. The next gets a fresh one.
	Ended bool `json:"ended,omitempty"`
	// SyntaxError is true if the shell could not parse the command.
	SyntaxError bool `json:"syntax_error,omitempty"`
	// Notice says in a sentence what a person should know of the above.
	Notice string `json:"notice,omitempty"`
}
