package drivertest

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// agent holds the fake agent to the real one, in each route that the fake has.
func (s *suite) agent(t *testing.T) {
	ctx := t.Context()
	ref, agent := s.running(t, proto.StoragePersistent)
	health := must(agent.Health(ctx))(t)
	want(t, "health", health.Health, proto.Healthy)

	once := proto.ExecRequest{ID: "once", Script: "echo ran >> log; cat log; exit 3"}
	for range 2 {
		result := must(agent.Exec(ctx, once))(t)
		want(t, "a result", []any{result.ID, result.Outcome, result.ExitStatus(), result.Stdout}, []any{once.ID, proto.OutcomeExited, 3, "ran\n"})
	}
	for _, other := range []proto.ExecRequest{{ID: once.ID, Script: "true"}, {ID: once.ID, Script: once.Script, Cwd: "/tmp"}, {ID: once.ID, Script: once.Script, Stdin: "x"}} {
		wantError(t, "its id with another request", errorOf(agent.Exec(ctx, other)), proto.CodeCommandConflict)
	}
	for range 2 {
		stream := must(agent.Stream(ctx, proto.ExecRequest{ID: "streamed", Script: "echo ran >> streamed; cat streamed"}))(t)
		var stdout strings.Builder
		result := must(stream.Copy(&stdout, io.Discard))(t)
		want(t, "a stream", []any{stdout.String(), result.Stdout, result.ExitStatus()}, []any{"ran\n", "", 0})
		_ = stream.Close()
	}
	want(t, "a timeout", must(agent.Exec(ctx, proto.ExecRequest{Script: "sleep 600", Timeout: 10}))(t).Outcome, proto.OutcomeTimedOut)

	detached := must(agent.Detach(ctx, proto.ExecRequest{Argv: []string{"sleep", "600"}}))(t)
	want(t, "a detached command", must(agent.Command(ctx, detached.ID, proto.CommandQuery{}))(t).State, proto.CommandRunning)
	// The command that timed out counts until the agent's next scan of its processes.
	eventually(t, func() error {
		if running := must(agent.Health(ctx))(t).Running; running != 1 {
			return fmt.Errorf("%d commands run, want 1", running)
		}
		return nil
	})
	must(agent.Kill(ctx, detached.ID, proto.KillRequest{}))(t)
	want(t, "a killed command", must(agent.Wait(ctx, detached.ID))(t).Outcome, proto.OutcomeCanceled)

	check(t, agent.Upload(ctx, proto.FileQuery{Path: "dir"}, archiveOf(t, "a", "one")))
	want(t, "a written file's path", must(agent.WriteFile(ctx, proto.FileQuery{Path: "dir/b"}, strings.NewReader("two")))(t).Path, "/workspace/dir/b")
	want(t, "a download", entriesOf(t, must(agent.Download(ctx, proto.FileQuery{Path: "dir"}))(t)), map[string]string{"dir/": "", "dir/a": "one", "dir/b": "two"})
	content := must(agent.ReadFile(ctx, proto.FileQuery{Path: "dir/a"}))(t)
	want(t, "a file", string(must(io.ReadAll(content))(t)), "one")
	check(t, content.Close())
	wantError(t, "a missing file", errorOf(agent.ReadFile(ctx, proto.FileQuery{Path: "absent"})), proto.CodeFileNotFound)

	seq := int64(1)
	for record, err := range agent.Journal(ctx, proto.JournalQuery{Boot: health.Boot, After: seq}) {
		check(t, err)
		seq++
		want(t, "a record's place", []any{record.Boot, record.Seq}, []any{health.Boot, seq})
	}
	want(t, "the journal has records", seq > 1, true)

	// This is why the supervisor has to keep the ids.
	check(t, s.Stop(ctx, ref, driver.StopGrace))
	agent = s.start(t, ref)
	want(t, "the next boot sorts later", must(agent.Health(ctx))(t).Boot > health.Boot, true)
	wantError(t, "a command of the run before", errorOf(agent.Command(ctx, once.ID, proto.CommandQuery{})), proto.CodeCommandNotFound)
	want(t, "its id in the next run", must(agent.Exec(ctx, once))(t).Stdout, "ran\nran\n")
}
