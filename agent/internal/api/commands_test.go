package api

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/command"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const minute = proto.Millis(60_000)

func sh(script string) proto.ExecRequest {
	return proto.ExecRequest{Argv: []string{"sh", "-c", script}}
}

func TestEveryStatusSurvivesOrphansAndParallelCalls(t *testing.T) {
	a := startAgent(t, "", nil)
	var group sync.WaitGroup
	for worker := range 16 {
		group.Go(func() {
			for code := worker; code < 256; code += 16 {
				result, err := a.Exec(t.Context(), sh(fmt.Sprint("(true &); exit ", code)))
				if err != nil || result.Outcome != proto.OutcomeExited || result.ExitStatus() != code {
					t.Errorf("exit %d gave %+v, %v", code, result, err)
				}
			}
		})
	}
	group.Wait()
	eventually(t, "every orphan reaped", spawner.Tree.Empty)
}

func TestWhyACommandDidNotStart(t *testing.T) {
	a, dir := startAgent(t, "", nil), t.TempDir()
	for name, content := range map[string]string{"plain": "", "crlf": "#!/bin/sh\r\n", "text": "echo hi\n"} {
		mode := map[bool]os.FileMode{true: 0o644, false: 0o755}[name == "plain"]
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(content), mode))(t)
	}
	for says, c := range map[string]struct {
		req  proto.ExecRequest
		want proto.Code
	}{
		"PATH":              {proto.ExecRequest{Argv: []string{"ls -l"}}, proto.CodeProgramNotFound},
		"no such file":      {proto.ExecRequest{Argv: []string{"./absent"}}, proto.CodeProgramNotFound},
		"interpreter":       {proto.ExecRequest{Argv: []string{"./crlf"}, Cwd: dir}, proto.CodeProgramNotFound},
		"permission denied": {proto.ExecRequest{Argv: []string{"plain"}, Env: map[string]string{"PATH": dir}}, proto.CodeNotExecutable},
		"not a program":     {proto.ExecRequest{Argv: []string{dir + "/text"}}, proto.CodeNotExecutable},
		"a directory":       {proto.ExecRequest{Argv: []string{dir}}, proto.CodeNotExecutable},
		"no such directory": {proto.ExecRequest{Argv: []string{"true"}, Cwd: dir + "/plain"}, proto.CodeCwdNotFound},
		"/etc/passwd":       {proto.ExecRequest{Argv: []string{"true"}, User: "no-such-user"}, proto.CodeUserNotFound},
		"too long":          {proto.ExecRequest{Argv: []string{"true", strings.Repeat("x", 1<<20)}}, proto.CodeTooLarge},
	} {
		r := must(a.Exec(t.Context(), c.req))(t)
		if r.Outcome != proto.OutcomeNotStarted || r.Error.Code != c.want || r.Error.Hint == "" || !strings.Contains(r.Message, says) {
			t.Errorf("%s: got %s, %+v", says, r.Outcome, r.Error)
		}
		if detached := must(a.Detach(t.Context(), c.req))(t); detached.Result == nil {
			t.Errorf("%s, detached: got %+v", says, detached)
		}
	}
}

func TestRequestOptions(t *testing.T) {
	a := startAgent(t, "", nil)
	for want, req := range map[string]proto.ExecRequest{
		"A=b\n":     {Argv: []string{"env"}, EmptyEnv: true, Env: map[string]string{"A": "b"}},
		"1\n2\n3\n": {Script: "echo 1; echo 2 >&2; echo 3", MergeStreams: true},
		"long\n":    {Script: "# " + strings.Repeat("x", 300_000) + "\necho long"},
		"300000\n":  {Argv: []string{"wc", "-c"}, Stdin: strings.Repeat(`",\`, 100_000)},
		"unread\n":  {Argv: []string{"echo", "unread"}, Stdin: strings.Repeat("x", 300_000)},
		"/wD+":      {Argv: []string{"cat"}, Stdin: "/wD+", Encoding: proto.EncodingBase64},
		"7 9\r\n":   {Argv: []string{"stty", "size"}, Terminal: &proto.WindowSize{Rows: 7, Cols: 9}},
		"€":         {Argv: []string{"printf", "€€"}, MaxOutput: 4},
	} {
		if r := must(a.Exec(t.Context(), req))(t); r.Stdout != want || r.ExitStatus() != 0 {
			t.Errorf("want %q, got %+v", want, r)
		}
	}
}

func TestOutputEncodedInPiecesEqualsOutputEncodedWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"a", "€", "😀", "\x00", "\xff", "\xe2\x82", `"`, `\`, "\n", `"stderr":"`}
	for range 20 {
		var text strings.Builder
		for size := random.IntN(4 * piece); text.Len() < size; {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		for encoding, want := range map[proto.Encoding]string{
			"": string([]rune(text.String())), proto.EncodingBase64: base64.StdEncoding.EncodeToString([]byte(text.String())),
		} {
			reply := &proto.Command{Text: `"stdout":"`, Result: &proto.Result{Stdout: text.String(), Stderr: text.String(), Encoding: encoding}}
			var wire bytes.Buffer
			var got proto.Command
			must(0, errors.Join(encodeWithOutput(&wire, reply, reply.Result), json.Unmarshal(wire.Bytes(), &got)))(t)
			if got.Result.Stdout != want || got.Result.Stderr != want || got.Text != reply.Text {
				t.Fatalf("%d bytes changed in the encoding %q", text.Len(), encoding)
			}
		}
	}
}

func TestExpectDrivesAPrompt(t *testing.T) {
	a, ctx := startAgent(t, "", nil), t.Context()
	req := sh(`printf 'name? '; read -r name; echo "hello $name"; cat; exit 3`)
	req.OpenStdin = true
	id := must(a.Detach(ctx, req))(t).ID
	reply := must(a.Expect(ctx, id, proto.ExpectRequest{Patterns: []string{"never", `\? $`}, Timeout: minute}))(t)
	if reply.Pattern == nil || *reply.Pattern != 1 || reply.Output != "name" || reply.Match != "? " || reply.NextOffset != 6 {
		t.Fatalf("got %+v", reply)
	}
	if quiet := must(a.Expect(ctx, id, proto.ExpectRequest{Patterns: []string{"."}, Offset: 6, Timeout: 10}))(t); *quiet != (proto.ExpectReply{NextOffset: 6}) {
		t.Errorf("with nothing new: %+v", quiet)
	}
	must(0, a.SendInput(ctx, id, proto.InputRequest{Data: "you\nrest", Close: true}))(t)
	reply = must(a.Expect(ctx, id, proto.ExpectRequest{Patterns: []string{"never"}, Offset: 6, Timeout: minute}))(t)
	if reply.Output != "hello you\nrest" || reply.Pattern != nil || reply.Result == nil || reply.Result.ExitStatus() != 3 {
		t.Errorf("at the end: %+v", reply)
	}
	if err := a.SendInput(ctx, id, proto.InputRequest{Data: "late"}); !errors.Is(err, proto.CodeCommandEnded) {
		t.Errorf("late input gave %v", err)
	}
}

func TestExpectAccountsForEveryByteOfAFlood(t *testing.T) {
	a := startAgent(t, "", nil)
	id := must(a.Detach(t.Context(), sh("head -c 5000000 /dev/zero; echo END")))(t).ID
	reply := must(a.Expect(t.Context(), id, proto.ExpectRequest{Patterns: []string{"END"}, Timeout: minute}))(t)
	if reply.Match != "END" || reply.NextOffset != 5_000_003 || reply.Skipped+int64(len(reply.Output)) != 5_000_000 {
		t.Errorf("matched %q up to %d, with %d skipped and %d given", reply.Match, reply.NextOffset, reply.Skipped, len(reply.Output))
	}
}

func TestOneIDRunsOnce(t *testing.T) {
	a, ctx, file := startAgent(t, "", nil), t.Context(), filepath.Join(t.TempDir(), "once")
	req := sh("echo x >>" + file + "; echo $$")
	req.ID = "once"
	var results [8]*proto.Result
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() { results[i], _ = a.Exec(ctx, req) })
	}
	group.Wait()
	var streamed strings.Builder
	must(must(a.Stream(ctx, req))(t).Copy(&streamed, nil))(t)
	for _, r := range results {
		if r == nil || r.Stdout == "" || r.Stdout != streamed.String() {
			t.Errorf("one caller got %+v, and another %q", r, streamed.String())
		}
	}
	if got := must(os.ReadFile(file))(t); string(got) != "x\n" {
		t.Errorf("the file holds %q", got)
	}
	if _, err := a.Exec(ctx, proto.ExecRequest{ID: "once", Argv: []string{"true"}}); !errors.Is(err, proto.CodeCommandConflict) {
		t.Errorf("another command with that id gave %v", err)
	}
}

func TestOtherWorkPushesOutNeitherADetachedResultNorALingeringCommand(t *testing.T) {
	a, ctx := startAgent(t, "", nil), t.Context()
	commands := a.server.Commands
	detached := must(a.Detach(ctx, sh("echo kept")))(t).ID
	lingering, old := must(a.Exec(ctx, sh("sleep 600 &")))(t).ID, must(a.Exec(ctx, sh("echo old")))(t).ID
	eventually(t, "the background child", func() bool { return a.server.Health().Running == 1 })
	run := func(req proto.ExecRequest) {
		ended, _, err := commands.Exec(ctx, req, nil)
		commands.Release(must(ended, err)(t), true)
	}
	for range 8 {
		run(sh("head -c 900000 /dev/zero"))
	}
	if r := must(a.Wait(ctx, old))(t); r.Stdout != "" || !r.Truncated || r.StdoutBytes != 4 || !strings.Contains(r.Message, "no longer kept") {
		t.Errorf("old output gave %+v", r)
	}
	for range command.KeptCollected + 10 {
		run(proto.ExecRequest{Argv: []string{"x"}, Env: map[string]string{"PATH": "/absent"}})
	}
	if _, err := a.Wait(ctx, old); !errors.Is(err, proto.CodeCommandNotFound) {
		t.Errorf("an old command gave %v", err)
	}
	if r := must(a.Wait(ctx, detached))(t); r.Stdout != "kept\n" {
		t.Errorf("the detached command gave %+v", r)
	}
	must(a.Kill(ctx, lingering, proto.KillRequest{}))(t)
	if !spawner.Tree.Empty() || commands.Budget().Used() > 100 {
		t.Errorf("%d bytes are still charged, or the background child lives", commands.Budget().Used())
	}
}

func TestOnlyDescendantsAreSeenWhenNotInit(t *testing.T) {
	a := startAgent(t, "", nil)
	started := must(a.Detach(t.Context(), proto.ExecRequest{Argv: []string{"sleep", "600"}}))(t)
	for _, p := range must(a.Processes(t.Context()))(t) {
		if p.PID != os.Getpid() && (p.PID != started.PID || p.CommandID != started.ID) {
			t.Errorf("saw %+v", p)
		}
	}
	must(a.Signal(t.Context(), started.ID, "usr1"))(t)
	if r := must(a.Wait(t.Context(), started.ID))(t); r.Outcome != proto.OutcomeSignaled || *r.Signal != "SIGUSR1" || r.ExitStatus() != 138 {
		t.Errorf("got %+v", r)
	}
}

func TestOldOutputGivesWayToNew(t *testing.T) {
	a := startAgent(t, "", nil)
	run := func() *command.Command {
		req := sh("head -c 15M /dev/zero")
		req.MaxOutput = 15 << 20
		c, _, err := a.server.Commands.Start(t.Context(), req, nil, false)
		<-must(c, err)(t).Done()
		return c
	}
	old := run()
	a.server.Commands.Release(old, false)
	if second, third := run(), run(); second.Output().Short() || third.Output().Short() || !old.Output().Discarded() {
		t.Errorf("got %+v", third.Describe().Result)
	}
}
