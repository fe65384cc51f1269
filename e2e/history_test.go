package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// historyAwait returns the first call that started a command, once it is in the state.
func historyAwait(t *testing.T, box *harness.Sandbox, id string, state proto.CallState) (call proto.Call) {
	t.Helper()
	harness.Eventually(t, id+" to be "+string(state), func() error {
		calls, err := box.History(harness.Context(t), proto.TimelineQuery{Kinds: []string{"exec"}})
		i := slices.IndexFunc(calls, func(c proto.Call) bool { return c.CommandID == id })
		if err != nil || i < 0 {
			return fmt.Errorf("it is not in history (%w)", err)
		}
		if call = calls[i]; call.State != state {
			return fmt.Errorf("it is %+v", call)
		}
		return nil
	})
	return call
}

// historyGated is a command that notes each of its runs in the file ID, and ends when ID.go exists.
func historyGated(id string) proto.ExecRequest {
	return proto.ExecRequest{ID: id, Script: fmt.Sprintf("echo ran >> %[1]s; until [ -e %[1]s.go ]; do sleep 0.05; done; echo %[1]s; exit 7", id)}
}

func historyAwaitFile(t *testing.T, box *harness.Sandbox, name string) {
	t.Helper()
	box.Sh(t, "until [ -s "+name+" ]; do sleep 0.05; done")
}

type historyReply struct {
	result *proto.Result
	err    error
}

// historyStart begins a gated command, buffered or streamed, and returns once it runs.
func historyStart(t *testing.T, ctx context.Context, box *harness.Sandbox, id string, streamed bool) <-chan historyReply {
	t.Helper()
	replies := make(chan historyReply, 1)
	go func() {
		var reply historyReply
		if streamed {
			reply.result, _, reply.err = historyStream(ctx, box, historyGated(id))
		} else {
			reply.result, reply.err = box.Exec(ctx, historyGated(id))
		}
		replies <- reply
	}()
	historyAwaitFile(t, box, id)
	return replies
}

func historyStream(ctx context.Context, box *harness.Sandbox, req proto.ExecRequest) (*proto.Result, string, error) {
	stream, err := box.Stream(ctx, req)
	if err != nil {
		return nil, "", err
	}
	defer stream.Close()
	var stdout strings.Builder
	result, err := stream.Copy(&stdout, io.Discard)
	return result, stdout.String(), err
}

func TestHistory(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.Busybox, proto.Spec{Env: map[string]string{"KEY": "sandbox-secret"}})

	t.Run("an entry has the caller, the request and both ends of the output", func(t *testing.T) {
		ctx := client.WithRequestID(harness.Context(t), "my-request")
		result := harness.Must(box.Exec(ctx, proto.ExecRequest{Script: "echo FIRST; seq 50000; echo LAST; exit 3"}))(t)
		calls := harness.Must(box.History(ctx, proto.TimelineQuery{RequestID: "my-request"}))(t)
		if len(calls) != 1 {
			t.Fatalf("got %+v", calls)
		}
		call, kept := calls[0], calls[0].Result
		if call.CommandID != result.ID || call.Caller == "" || call.RunID != box.Info(t).RunID || call.Status != 200 || !strings.Contains(string(call.Request), "seq 50000") {
			t.Errorf("got %+v", call)
		}
		if *kept.ExitCode != 3 || !kept.Truncated || kept.StdoutBytes != result.StdoutBytes || kept.Stdout != result.Stdout[:16<<10] || !strings.HasSuffix(kept.StdoutTail, "LAST\n") {
			t.Errorf("kept %d bytes and %q of %d", len(kept.Stdout), kept.StdoutTail, kept.StdoutBytes)
		}
	})

	t.Run("results arrive with nobody waiting", func(t *testing.T) {
		harness.Must(box.Detach(harness.Context(t), historyGated("detached")))(t)
		ctx, leave := context.WithCancel(harness.Context(t))
		buffered, streamed := historyStart(t, ctx, box, "buffered", false), historyStart(t, ctx, box, "streamed", true)
		leave()
		<-buffered
		<-streamed
		for _, id := range []string{"detached", "buffered", "streamed"} {
			historyAwait(t, box, id, proto.CallPending)
			box.Sh(t, "touch "+id+".go")
			if got := historyAwait(t, box, id, proto.CallAnswered).Result; got.ExitStatus() != 7 || got.Stdout != id+"\n" {
				t.Errorf("%s: got %+v", id, got)
			}
		}
	})

	t.Run("environment values are masked unless asked for", func(t *testing.T) {
		sup.CLI(t, "exec", box.Name(), "--env", "OTHER=command-secret", "--", "env").OK(t)
		for _, args := range [][]string{{"history", "-o", "json"}, {"history", "--export", "-"}, {"status", "-o", "json"}, {"events", "-o", "json"}} {
			if shown := sup.CLI(t, append(args, box.Name())...).OK(t); strings.Contains(shown, "-secret") {
				t.Errorf("%v shows a secret:\n%s", args, shown)
			}
		}
		shown := sup.CLI(t, "history", box.Name(), "--export", "-", "--with-secrets").OK(t)
		for _, want := range []string{`"KEY":"sandbox-secret"`, `"OTHER":"command-secret"`, "OTHER=command-secret"} {
			if !strings.Contains(shown, want) {
				t.Errorf("--with-secrets lacks %s", want)
			}
		}
	})

	t.Run("a pause loses nothing", func(t *testing.T) {
		waiting := historyStart(t, harness.Context(t), box, "frozen", false)
		harness.Must(box.Pause(harness.Context(t)))(t)
		if r := <-waiting; !errors.Is(r.err, proto.CodeSandboxPaused) || !strings.Contains(proto.ErrorOf(r.err).Hint, "attach") {
			t.Errorf("got %+v, %v", r.result, r.err)
		}
		harness.Must(box.Start(harness.Context(t)))(t)
		box.Sh(t, "touch frozen.go")
		if got := historyAwait(t, box, "frozen", proto.CallAnswered).Result; got.ExitStatus() != 7 {
			t.Errorf("got %+v", got)
		}
	})

	t.Run("a command under which the sandbox dies is lost, and never runs twice", func(t *testing.T) {
		ctx := harness.Context(t)
		box.Sh(t, "touch done.go")
		box.Do(t, historyGated("done"))
		harness.Must(box.Detach(ctx, historyGated("behind")))(t)
		historyAwaitFile(t, box, "behind")
		waiting := []<-chan historyReply{historyStart(t, ctx, box, "waited", false), historyStart(t, ctx, box, "watched", true)}
		sup.Docker(t, "kill", box.Container(t))
		for _, replies := range waiting {
			if r := <-replies; r.err != nil || r.result.Outcome != proto.OutcomeLost || !strings.Contains(r.result.Message, "SIGKILL") {
				t.Fatalf("got %+v, %v; want a loss that names the kill", r.result, r.err)
			}
		}
		box.Await(t, "recovered", func(s *proto.Sandbox) bool { return s.State == proto.StateRunning && s.Restarts > 0 })
		for _, id := range []string{"waited", "watched", "behind"} {
			historyAwait(t, box, id, proto.CallLost)
			streamed, _, err := historyStream(ctx, box, historyGated(id))
			harness.Check(t, err)
			detached := harness.Must(box.Detach(ctx, historyGated(id)))(t).Result
			for _, got := range []*proto.Result{box.Do(t, historyGated(id)), streamed, detached, harness.Must(box.Wait(ctx, id))(t)} {
				if got.Outcome != proto.OutcomeLost {
					t.Errorf("%s: got %+v", id, got)
				}
			}
		}
		if got, stdout, err := historyStream(ctx, box, historyGated("done")); err != nil || got.ExitStatus() != 7 || stdout != "done\n" {
			t.Errorf("a command that had ended: got %+v, %q, %v", got, stdout, err)
		}
		if _, err := box.Exec(ctx, proto.ExecRequest{ID: "done", Script: "other"}); !errors.Is(err, proto.CodeCommandConflict) {
			t.Errorf("another command with the id: got %v", err)
		}
		if runs := box.Sh(t, "cat waited watched behind done"); runs != strings.Repeat("ran\n", 4) {
			t.Errorf("four commands ran %d times", strings.Count(runs, "ran"))
		}
	})

	t.Run("a stopped sandbox can be read, and a refused id is still free", func(t *testing.T) {
		ctx, req := harness.Context(t), proto.ExecRequest{ID: "refused", Script: "echo late"}
		box.Sh(t, "mkdir d; echo kept > d/f")
		harness.Must(box.Stop(ctx))(t)
		content := harness.Must(box.ReadFile(ctx, proto.FileQuery{Path: "d/f"}))(t)
		defer content.Close()
		archive := harness.Must(box.Download(ctx, proto.FileQuery{Path: "d"}))(t)
		defer archive.Close()
		files := harness.Must(box.ListFiles(ctx, proto.FileQuery{Path: "d"}))(t)
		if string(harness.Must(io.ReadAll(content))(t)) != "kept\n" || !strings.Contains(string(harness.Must(io.ReadAll(archive))(t)), "kept\n") ||
			len(files) != 1 || harness.Must(box.StatFile(ctx, proto.FileQuery{Path: "d/f"}))(t).Size != 5 {
			t.Errorf("the file cannot be read; its directory holds %+v", files)
		}
		if _, err := box.Exec(ctx, req); !errors.Is(err, proto.CodeSandboxNotRunning) {
			t.Errorf("got %v", err)
		}
		harness.Must(box.Start(ctx))(t)
		if got := box.Do(t, req); got.Stdout != "late\n" {
			t.Errorf("got %+v", got)
		}
	})

	t.Run("it outlives the sandbox", func(t *testing.T) {
		ctx, before := harness.Context(t), time.Now()
		harness.Must(box.Delete(ctx))(t)
		first := harness.Must(box.History(ctx, proto.TimelineQuery{Until: before, Kinds: []string{"lifecycle"}}))(t)[0]
		since := harness.Must(box.History(ctx, proto.TimelineQuery{Since: before}))(t)
		if first.Route != proto.RouteCreate.Name || first.Seq != 1 || len(since) != 1 || since[0].Route != proto.RouteDelete.Name {
			t.Errorf("got %+v, and since the delete %+v", first, since)
		}
	})
}

func TestHistoryAcrossSupervisors(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{Config: "[history]\nsandbox_budget = '128k'\n"})
	box := sup.Create(t, harness.Busybox, proto.Spec{})

	for name, end := range map[string]func(){"stopped": func() { sup.Stop(t) }, "killed": sup.Kill} {
		waiting := []<-chan historyReply{historyStart(t, harness.Context(t), box, name+"-1", false), historyStart(t, harness.Context(t), box, name+"-2", true)}
		last := box.Run(t, "echo", name)
		end()
		for _, replies := range waiting {
			if r := <-replies; !errors.Is(r.err, proto.CodeUnreachable) {
				t.Fatalf("%s: got %+v, %v", name, r.result, r.err)
			}
		}
		sup.Start(t)
		box.Sh(t, "touch "+name+"-1.go "+name+"-2.go")
		if got := box.Do(t, historyGated(name+"-1")); got.ExitStatus() != 7 || got.Stdout != name+"-1\n" || box.Sh(t, "cat "+name+"-1") != "ran\n" {
			t.Errorf("%s: the retry got %+v", name, got)
		}
		for id, want := range map[string]string{name + "-2": name + "-2\n", last.ID: name + "\n"} {
			if got := historyAwait(t, box, id, proto.CallAnswered).Result; got.Stdout != want {
				t.Errorf("%s: history has %+v", id, got)
			}
		}
	}

	for range 20 {
		box.Run(t, "seq", "5000")
	}
	harness.Eventually(t, "history to fit its budget", func() error {
		calls, err := box.History(harness.Context(t), proto.TimelineQuery{})
		if err == nil && (len(calls) > 7 || len(calls) < 3) {
			err = fmt.Errorf("it has %d calls", len(calls))
		}
		return err
	})
}

func TestAFullHostDiskDegradesRecordingAndNotCommands(t *testing.T) {
	t.Parallel()
	host := harness.StartHost(t)
	sup := harness.NewSupervisor(t, harness.Options{Host: host})
	host.Sh(t, fmt.Sprintf("mkdir -p %[1]s && mount -t tmpfs -o size=48m,mode=700 state %[1]s", sup.StateDir))
	sup.Start(t)
	box := sup.Create(t, harness.Busybox, proto.Spec{})
	health := func(want proto.Health) func() error {
		return func() error {
			if got := box.Sh(t, "echo works"); got != "works\n" {
				t.Fatalf("got %q", got)
			}
			if got := harness.Must(sup.Client.Health(harness.Context(t)))(t); got.Health != want {
				return fmt.Errorf("it is %+v", got)
			}
			return nil
		}
	}
	host.Sh(t, "cat /dev/zero > "+sup.StateDir+"/filler 2>/dev/null || true")
	harness.Eventually(t, "degraded health", health(proto.Degraded))
	harness.Eventually(t, "a warning in status", func() error {
		box.Sh(t, "true")
		if warnings := box.Info(t).Warnings; !strings.Contains(strings.Join(warnings, "\n"), "history is incomplete") {
			return fmt.Errorf("it has %q", warnings)
		}
		return nil
	})
	if out := sup.CLI(t, "doctor"); out.Code != 1 || !strings.Contains(out.Stdout, "make room") {
		t.Errorf("doctor: %s", out)
	}
	sup.CLI(t, "history", box.Name()).OK(t)
	unrecorded := proto.ExecRequest{ID: "unrecorded", Script: "echo ran >> runs"}
	box.Do(t, unrecorded)

	host.Sh(t, "rm "+sup.StateDir+"/filler")
	harness.Eventually(t, "health to return", health(proto.Healthy))
	historyAwait(t, box, box.Run(t, "true").ID, proto.CallAnswered)
	restartSandbox(t, box)
	if got := box.Do(t, unrecorded); box.Sh(t, "cat runs") != "ran\n" {
		t.Errorf("a command that ran on a full disk ran again: %+v", got)
	}
}
