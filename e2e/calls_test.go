package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func restartSandbox(t *testing.T, box *harness.Sandbox) {
	t.Helper()
	harness.Must(box.Stop(harness.Context(t)))(t)
	harness.Must(box.Start(harness.Context(t)))(t)
}

func TestCallsAcrossARestart(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.Busybox, proto.Spec{})
	long := ": " + strings.Repeat("x", 2<<10)
	first := proto.ExecRequest{ID: "once", Script: long + "; echo ran >> runs; cat", Stdin: "first"}
	refusesOthers := func(t *testing.T) {
		for name, change := range map[string]func(*proto.ExecRequest){
			"directory":       func(r *proto.ExecRequest) { r.Cwd = "/tmp" },
			"stdin":           func(r *proto.ExecRequest) { r.Stdin = "other" },
			"user":            func(r *proto.ExecRequest) { r.User = "1" },
			"environment":     func(r *proto.ExecRequest) { r.Env = map[string]string{"A": "b"} },
			"end of its text": func(r *proto.ExecRequest) { r.Script = long + "; true" },
		} {
			other := first
			change(&other)
			if _, err := box.Exec(harness.Context(t), other); !errors.Is(err, proto.CodeCommandConflict) {
				t.Errorf("another %s: got %v", name, err)
			}
		}
		if got := box.Do(t, first); got.Stdout != "first" || box.Sh(t, "cat runs") != "ran\n" {
			t.Errorf("the retry got %+v", got)
		}
	}
	box.Do(t, first)
	t.Run("an id stands for the whole request", refusesOthers)
	t.Run("of many requests at once with one id, one runs", func(t *testing.T) {
		var callers sync.WaitGroup
		for range 16 {
			callers.Go(func() {
				if got, err := box.Exec(harness.Context(t), proto.ExecRequest{ID: "crowd", Script: "echo ran >> crowd; echo done"}); err != nil || got.Stdout != "done\n" {
					t.Errorf("got %+v, %v", got, err)
				}
			})
		}
		if callers.Wait(); box.Sh(t, "cat crowd") != "ran\n" {
			t.Error("it ran more than once")
		}
	})
	for _, session := range []string{"detached", "refused"} {
		box.Do(t, proto.ExecRequest{Session: session, Script: "true"})
	}
	restartSandbox(t, box)
	t.Run("and still does once the agent has forgotten it", refusesOthers)

	t.Run("the notice of a lost shell waits for a result to carry it", func(t *testing.T) {
		ctx := harness.Context(t)
		detached := harness.Must(box.Detach(ctx, proto.ExecRequest{Session: "detached", Script: "until [ -e go ]; do sleep 0.05; done"}))(t)
		box.Sh(t, "touch go")
		if _, err := box.Exec(ctx, proto.ExecRequest{Session: "refused", Script: "true", Timeout: -1}); err == nil {
			t.Fatal("a negative timeout was taken")
		}
		for _, got := range []*proto.Result{harness.Must(box.Wait(ctx, detached.ID))(t), box.Do(t, proto.ExecRequest{Session: "refused", Script: "true"})} {
			if !strings.Contains(got.Session.Notice, "restarted") {
				t.Errorf("got %+v", got.Session)
			}
			if next := box.Do(t, proto.ExecRequest{Session: got.Session.Name, Script: "true"}); strings.Contains(next.Session.Notice, "restarted") {
				t.Errorf("it is repeated: %+v", next.Session)
			}
		}
	})

	t.Run("a caller is seen to leave while its input is held up", func(t *testing.T) {
		ctx, leave := context.WithCancel(harness.Context(t))
		defer leave()
		stream := harness.Must(box.Stream(ctx, proto.ExecRequest{ID: "deaf", Argv: []string{"sleep", "1000"}, OpenStdin: true}))(t)
		var sent atomic.Int64
		go func() {
			for {
				n, err := stream.Write(make([]byte, 32<<10))
				if sent.Add(int64(n)); err != nil {
					return
				}
			}
		}()
		for before := int64(-1); before != sent.Load() || before == 0; time.Sleep(300 * time.Millisecond) {
			before = sent.Load()
		}
		leave()
		// A streamed call gets its status once the supervisor follows the command for a caller that has left.
		harness.Eventually(t, "the supervisor to take over", func() error {
			if call := historyAwait(t, box, "deaf", proto.CallPending); call.Status == 0 {
				return errors.New("the call is still open")
			}
			return nil
		})
	})

	t.Run("a crash ends a stalled upload, and a lost command is logged and counted", func(t *testing.T) {
		ctx := harness.Context(t)
		harness.Must(box.Detach(ctx, proto.ExecRequest{ID: "behind", Argv: []string{"sleep", "1001"}}))(t)
		waiting := historyStart(t, ctx, box, "waited", false)
		stalled, feed := io.Pipe()
		defer feed.Close()
		go func() { _, _ = box.WriteFile(ctx, proto.FileQuery{Path: "slow"}, stalled) }()
		harness.Must(feed.Write(make([]byte, 4<<20)))(t)
		sup.Docker(t, "kill", box.Container(t))
		<-waiting
		box.Await(t, "recovered", func(s *proto.Sandbox) bool { return s.State == proto.StateRunning && s.Restarts > 0 })
		box.Do(t, historyGated("waited"))
		harness.Eventually(t, "each lost command to be logged once", func() error {
			var lost []string
			for _, match := range logMatches(t, box, proto.LogQuery{Logs: []string{"command.log"}, Filters: []string{"result.outcome=lost"}}) {
				lost = append(lost, match.CommandID)
			}
			if slices.Sort(lost); !slices.Equal(slices.DeleteFunc(lost, func(id string) bool { return id == "deaf" }), []string{"behind", "waited"}) {
				return fmt.Errorf("the log has %q", lost)
			}
			return nil
		})
		if !regexp.MustCompile(`bulkhead_commands_total\{outcome="lost"\} [1-9]`).MatchString(scrapeMetrics(t, sup)) {
			t.Error("the metrics count no lost command")
		}
		harness.Eventually(t, "the upload to end", func() error {
			if calls := harness.Must(box.History(ctx, proto.TimelineQuery{Kinds: []string{"file"}}))(t); calls[0].State != proto.CallLost {
				return fmt.Errorf("it is %+v", calls[0])
			}
			return nil
		})
	})
}

// secretPieces matches any piece of the secrets below that has one of their marked letters.
var secretPieces = regexp.MustCompile(`Q[ZJ]|[ZJ]Q|UVpR`)

func TestSecretsStayMasked(t *testing.T) {
	t.Parallel()
	const (
		ofSandbox = "QZQZQZQZQZQZQZQZ"
		ofSession = "QJQJ\"quoted\"\nQJQJQJ"
		ofCommand = "ZQZQJQJQ-command"
	)
	tokens := filepath.Join(harness.Dir(t), "tokens")
	harness.Check(t, os.WriteFile(tokens, []byte(accessReadOnly), 0o600))
	sup := harness.StartSupervisor(t, harness.Options{Config: fmt.Sprintf("read_only_token_file = %q\n", tokens)})
	box := sup.Create(t, harness.Busybox, proto.Spec{Env: map[string]string{"KEY": ofSandbox}})
	ctx := harness.Context(t)
	pad := func(n int) string { return fmt.Sprintf("head -c %d /dev/zero | tr '\\0' .; ", n) }

	harness.Must(box.CreateSession(ctx, proto.SessionRequest{Name: "s", Env: map[string]string{"PIN": ofSession}}))(t)
	box.Do(t, proto.ExecRequest{Script: `echo "$OTHER" > kept # ` + ofCommand, Env: map[string]string{"OTHER": ofCommand}})
	sup.Restart(t)
	box.AwaitState(t, proto.StateRunning)
	commands := []proto.ExecRequest{
		{ID: "session", Session: "s", Script: "env"},
		{ID: "later", Script: "cat kept"},
		{ID: "cut-in-history", Script: pad(16<<10-8) + `printf %s "$KEY"; ` + pad(9000) + `printf %s "$KEY"; ` + pad(4<<10-8)},
		{ID: "cut-in-logs", Script: pad(2<<10-8) + `printf %s "$KEY"; ` + pad(9000) + `printf %s "$KEY"; ` + pad(1<<10-8)},
		{ID: "base64", Script: `printf %s "$KEY"`, Encoding: proto.EncodingBase64},
	}
	for _, req := range commands {
		box.Do(t, req)
		harness.Must(box.Command(ctx, req.ID, proto.CommandQuery{}))(t)
		harness.Must(box.Expect(ctx, req.ID, proto.ExpectRequest{Offset: 3}))(t)
	}
	harness.Must(box.WriteFile(ctx, proto.FileQuery{Path: "f"}, strings.NewReader(ofSandbox)))(t)

	check := func(t *testing.T, what string, value any) {
		t.Helper()
		text := harness.Must(json.Marshal(value))(t)
		if at := secretPieces.FindIndex(text); at != nil {
			t.Errorf("%s shows a secret: %s", what, text[max(at[0]-200, 0):min(at[1]+60, len(text))])
		}
	}
	t.Run("whatever a listing leaves out", func(t *testing.T) {
		for _, call := range harness.Must(box.History(ctx, proto.TimelineQuery{}))(t) {
			check(t, "call "+string(call.Route)+" "+call.CommandID, harness.Must(box.History(ctx, proto.TimelineQuery{After: call.Seq - 1, RequestID: call.RequestID}))(t))
		}
		check(t, "an export", sup.CLI(t, "history", box.Name(), "--kind", "exec", "--kind", "file", "--export", "-").OK(t))
	})
	t.Run("in the logs", func(t *testing.T) { check(t, "a search", logMatches(t, box, proto.LogQuery{})) })
	t.Run("from a read-only token", func(t *testing.T) {
		c := harness.Must(client.New(sup.Address, client.WithToken(accessReadOnly)))(t)
		defer c.Close()
		reader := c.Sandbox(box.Name())
		check(t, "history", harness.Must(reader.History(ctx, proto.TimelineQuery{Kinds: []string{"exec"}}))(t))
		check(t, "the commands", harness.Must(reader.Commands(ctx))(t))
		for _, req := range commands {
			check(t, "command "+req.ID, harness.Must(reader.Command(ctx, req.ID, proto.CommandQuery{}))(t))
			check(t, "the output of "+req.ID, harness.Must(reader.Expect(ctx, req.ID, proto.ExpectRequest{Offset: 3, Encoding: req.Encoding}))(t))
		}
		_, probed := reader.Expect(ctx, "base64", proto.ExpectRequest{Patterns: []string{ofSandbox[:2]}})
		_, read := reader.ReadFile(ctx, proto.FileQuery{Path: "/dev/fd/../environ"})
		if !errors.Is(probed, proto.CodeForbidden) || !errors.Is(read, proto.CodeForbidden) {
			t.Errorf("a pattern gave %v, and a process's environment %v", probed, read)
		}
		for record, err := range reader.Journal(ctx, proto.JournalQuery{}) {
			harness.Check(t, err)
			check(t, "the journal", record)
		}
	})
	t.Run("but not from whoever runs the command", func(t *testing.T) {
		if got := harness.Must(box.Wait(ctx, "base64"))(t); got.Stdout != base64.StdEncoding.EncodeToString([]byte(ofSandbox)) {
			t.Errorf("got %+v", got)
		}
	})

	t.Run("a command that is not recorded is nowhere, and still runs once", func(t *testing.T) {
		const text = "hunter2"
		run := []string{"exec", "--no-record", "--id", "private", "--shell", box.Name(), "--", "echo ran >> runs; echo " + text}
		if got := sup.CLI(t, run...).OK(t); got != text+"\n" {
			t.Errorf("got %q", got)
		}
		harness.Must(box.Wait(ctx, "private"))(t)
		harness.Must(box.Detach(ctx, proto.ExecRequest{ID: "fed", Script: "cat; : " + text, Stdin: text, OpenStdin: true, NoRecord: true}))(t)
		harness.Must(box.Processes(ctx))(t)
		harness.Must(box.Sandbox.Commands(ctx))(t)
		harness.Check(t, box.SendInput(ctx, "fed", proto.InputRequest{Data: text, Close: true}))
		harness.Must(box.Wait(ctx, "fed"))(t)
		harness.Must(box.Expect(ctx, "fed", proto.ExpectRequest{}))(t)
		box.Do(t, proto.ExecRequest{Argv: []string{text}, NoRecord: true})
		restartSandbox(t, box)

		sup.CLI(t, run...)
		if _, err := box.Exec(ctx, proto.ExecRequest{ID: "private", Script: "other", NoRecord: true}); !errors.Is(err, proto.CodeCommandConflict) || box.Sh(t, "cat runs") != "ran\n" {
			t.Errorf("got %v, and it ran %q", err, box.Sh(t, "cat runs"))
		}
		if call := historyAwait(t, box, "private", proto.CallAnswered); call.Summary != proto.NotRecorded || call.Result.ExitStatus() != 0 {
			t.Errorf("history has %+v", call)
		}
		harness.Check(t, filepath.WalkDir(sup.StateDir, func(path string, entry os.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
					t.Errorf("%s holds it", path)
				}
			}
			return err
		}))
	})
}

func TestADamagedRecordIsSetAsideAndNoIDRunsTwice(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	box := sup.Create(t, harness.Busybox, proto.Spec{})
	const commands = 30
	command := func(n int) proto.ExecRequest {
		return proto.ExecRequest{ID: fmt.Sprint("step-", n), Script: "echo ran >> runs; seq 500"}
	}
	for n := range commands {
		box.Do(t, command(n))
	}
	restartSandbox(t, box)
	sup.Stop(t)
	record := filepath.Join(sup.StateDir, "record.db")
	content := harness.Must(os.ReadFile(record))(t)
	clear(content[len(content)/3 : len(content)*2/3])
	harness.Check(t, os.WriteFile(record, content, 0o600))
	sup.Start(t)
	box.AwaitState(t, proto.StateRunning)

	for n := range commands {
		if got, err := box.Exec(harness.Context(t), command(n)); err != nil || got.Outcome != proto.OutcomeLost {
			t.Fatalf("retry %d: got %+.200v, %v", n, got, err)
		}
	}
	box.Do(t, command(commands))
	if runs := strings.Count(box.Sh(t, "cat runs"), "ran"); runs != commands+1 {
		t.Errorf("%d commands ran %d times", commands+1, runs)
	}
	aside := harness.Must(filepath.Glob(record + ".damaged-*"))(t)
	if len(aside) != 1 || !bytes.Equal(harness.Must(os.ReadFile(aside[0]))(t), content) || !strings.Contains(sup.Log(), aside[0]) {
		t.Fatalf("the damaged file is not kept and named: %q\n%s", aside, sup.Log())
	}
	if out := sup.CLI(t, "doctor"); out.Code != 1 || !strings.Contains(out.Stdout, aside[0]) {
		t.Errorf("doctor: %s", out)
	}
	harness.Check(t, os.Remove(aside[0]))
	sup.CLI(t, "doctor").OK(t)
}

func TestTheLargestRequestsAtOnceFitInMemory(t *testing.T) {
	t.Parallel()
	harness.WithinMemory(t, 256<<20, harness.Options{}, func(t *testing.T, sup *harness.Supervisor) {
		box := sup.Create(t, harness.Busybox, proto.Spec{Limits: proto.Limits{Memory: 1 << 30}})
		path := "/v1/sandboxes/" + box.Name()
		const almost8MiB, almost32MiB = 8<<20 - 256, 32<<20 - 256
		for _, c := range []struct {
			what, route, body string
			// want is the reply that at least one request gets. The others may be busy.
			want string
		}{
			{"two million arguments", "POST " + path + "/exec", `{"argv":["true"` + strings.Repeat(`,""`, 2_000_000) + `]}`, "too_large"},
			{"the most arguments", "POST " + path + "/exec", `{"argv":["true"` + strings.Repeat(`,""`, 99_000) + `]}`, "exited"},
			{"the most input", "POST " + path + "/exec", `{"argv":["true"],"stdin":"\n` + strings.Repeat("x", almost8MiB) + `"}`, "exited"},
			{"input that is not UTF-8", "POST " + path + "/exec", `{"argv":["true"],"stdin":"` + strings.Repeat("\xff", almost8MiB) + `"}`, "too_large"},
			{"the largest file that is kept", "PUT " + path + "/files/content?path=f", strings.Repeat("x", almost8MiB), "size_bytes"},
			{"ROCK's largest", "POST " + accessRock + "/write_file", `{"sandbox_id":"` + box.Name() + `","path":"g","content":"\n` + strings.Repeat("x", almost32MiB) + `"}`, "Success"},
		} {
			replies := make([]string, 20)
			var callers sync.WaitGroup
			for i := range replies {
				callers.Go(func() { replies[i] = rawRequest(harness.Context(t), sup, c.route, c.body) })
			}
			callers.Wait()
			wanted := func(reply string) bool { return strings.Contains(reply, c.want) }
			if i := slices.IndexFunc(replies, func(reply string) bool { return !wanted(reply) && !strings.Contains(reply, "try again") }); i >= 0 || !slices.ContainsFunc(replies, wanted) {
				t.Errorf("%s: got %.600q", c.what, replies[max(i, 0)])
			}
		}
	})
}

// rawRequest sends a body that the client would not, and returns the whole reply.
func rawRequest(ctx context.Context, sup *harness.Supervisor, route, body string) string {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(sup.Address, "unix://"))
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	head := fmt.Sprintf("%s HTTP/1.1\r\nHost: supervisor\r\nConnection: close\r\nContent-Length: %d\r\n\r\n", route, len(body))
	go func() { _, _ = io.Copy(conn, io.MultiReader(strings.NewReader(head), strings.NewReader(body))) }() // A refusal may come first.
	reply, _ := io.ReadAll(conn)
	return string(reply)
}
