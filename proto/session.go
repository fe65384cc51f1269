package proto

import (
	"cmp"
	"time"
)

// A SessionRequest makes a named, live shell.
type SessionRequest struct {
	Name string            `json:"name"`
	Cwd  string            `json:"cwd,omitempty"`
	Env  map[string]string `json:"env,omitempty"`
	// EmptyEnv starts from no environment instead of the image's.
	EmptyEnv bool   `json:"empty_env,omitempty"`
	User     string `json:"user,omitempty"`
	// NoTerminal gives commands pipes, so that programs print what they print outside a session.
	// Left out, it is as in the sandbox's [SessionDefaults].
	NoTerminal *bool `json:"no_terminal,omitempty"`
	// Bashrc has bash first read /etc/bash.bashrc and ~/.bashrc, where they exist, as it does for a person.
	Bashrc bool `json:"bashrc,omitempty"`
	// StartupFiles are sourced in order, after the sandbox's. One that fails does not fail the session.
	StartupFiles []string `json:"startup_files,omitempty"`
	// StartupTimeout bounds them. Zero means the agent's default.
	StartupTimeout Millis `json:"startup_timeout_ms,omitempty"`
}

// SessionDefaults hold for every session of a sandbox, also those that are made on first use.
type SessionDefaults struct {
	// StartupFiles are sourced in order, before a session's own. In a [Spec], no files
	// means the supervisor's default, and one empty name means none.
	StartupFiles []string `json:"startup_files,omitempty"`
	// NoTerminal is for the sessions whose request leaves it out. In a [Spec], left out means the supervisor's default.
	NoTerminal *bool `json:"no_terminal,omitempty"`
}

// WithoutTerminal reports whether the session gets no terminal, in a sandbox with the given defaults.
func (r *SessionRequest) WithoutTerminal(defaults SessionDefaults) bool {
	return *cmp.Or(r.NoTerminal, defaults.NoTerminal, new(false))
}

// FirstUse is the session that r makes if there is none of its name, in a sandbox with the
// given defaults. If r asks for a terminal, the session has one.
func (r *ExecRequest) FirstUse(defaults SessionDefaults) SessionRequest {
	made := SessionRequest{Name: r.Session, Cwd: r.Cwd, Env: r.Env, EmptyEnv: r.EmptyEnv, User: r.User}
	if r.Terminal != nil && made.WithoutTerminal(defaults) {
		made.NoTerminal = new(false)
	}
	return made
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
	// NoTerminal is true if its commands have pipes instead of a terminal.
	NoTerminal bool `json:"no_terminal,omitempty"`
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
