package harness

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// Commands are helpers that run something in a [Sandbox] or a standalone [Agent].
// An error of the API ends the test.
type Commands struct{ agent *client.Agent }

// CommandsOf returns the helpers for any client.
func CommandsOf(agent *client.Agent) Commands { return Commands{agent} }

// Do runs a command, whatever its outcome.
func (c Commands) Do(t testing.TB, req proto.ExecRequest) *proto.Result {
	t.Helper()
	return Must(c.agent.Exec(Context(t), req))(t)
}

// Run is Do for an argv.
func (c Commands) Run(t testing.TB, argv ...string) *proto.Result {
	t.Helper()
	return c.Do(t, proto.ExecRequest{Argv: argv})
}

// Sh runs shell text, which must succeed, and returns its stdout as it is.
func (c Commands) Sh(t testing.TB, script string) string {
	t.Helper()
	result := c.Run(t, "sh", "-c", script)
	if result.ExitStatus() != 0 {
		t.Fatalf("%q: %s, status %d: %s\nstdout: %.4000s\nstderr: %.4000s", script, result.Outcome, result.ExitStatus(), result.Message, result.Stdout, result.Stderr)
	}
	return result.Stdout
}
