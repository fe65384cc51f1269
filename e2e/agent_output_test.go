package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestAgentOutput(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Debian, harness.AgentOptions{Limits: proto.Limits{Memory: 128 * agentMiB}})

	t.Run("memory stays flat under yes", func(t *testing.T) {
		r := b.script(t, "yes | head -c 200M; yes | head -c 50M >&2")
		if r.StdoutBytes != 200*agentMiB || len(r.Stdout) != agentMiB/2 || len(r.Stderr) != agentMiB/2 || !r.Truncated {
			t.Errorf("kept %d and %d of %d", len(r.Stdout), len(r.Stderr), r.StdoutBytes)
		}
		for range 40 {
			b.wait(t, b.detach(t, proto.ExecRequest{Script: "head -c 2M /dev/zero | tr '\\0' x", MaxOutput: 1000}))
		}
		if peak := b.peakMemory(t); peak > 32*agentMiB {
			t.Errorf("the agent has used %d MiB", peak/agentMiB)
		}
	})
	t.Run("any bytes", func(t *testing.T) {
		req := proto.ExecRequest{Script: `printf 'a\377\000b\n\nx\ry'; echo e >&2`}
		if r := b.Do(t, req); r.Stdout != "a\ufffd\x00b\n\nx\ry" || r.Stderr != "e\n" || r.StdoutBytes != 9 || r.Truncated {
			t.Errorf("as text: %+v", r)
		}
		req.Encoding = proto.EncodingBase64
		if r := b.Do(t, req); r.Stdout != base64.StdEncoding.EncodeToString([]byte("a\xff\x00b\n\nx\ry")) || r.Encoding != req.Encoding {
			t.Errorf("as base64: %+v", r)
		}
	})
	t.Run("one line of 6 MB, exactly at the cap", func(t *testing.T) {
		r := b.Do(t, proto.ExecRequest{Script: `head -c 6000000 /dev/zero | tr '\0' q`, MaxOutput: 6_000_000})
		if r.Stdout != strings.Repeat("q", 6_000_000) || r.Truncated || r.StdoutTail != "" {
			t.Errorf("got %d bytes, truncated %v", len(r.Stdout), r.Truncated)
		}
	})
	t.Run("the cap keeps both ends", func(t *testing.T) {
		r := b.Do(t, proto.ExecRequest{Script: "echo FIRST; seq 900000; echo LAST; (exit 3)", MaxOutput: 10_000})
		all := "FIRST\n" + agentSeq(900000) + "LAST\n"
		agentOutcome(t, r, proto.OutcomeExited, 3)
		if r.Stdout != all[:10_000] || r.StdoutTail != all[len(all)-proto.TailSize:] || r.StdoutBytes != int64(len(all)) || !r.Truncated || r.Message != "" {
			t.Errorf("got %d and %d bytes of %d", len(r.Stdout), len(r.StdoutTail), r.StdoutBytes)
		}
	})
	t.Run("a background child neither holds the call nor dies with it", func(t *testing.T) {
		r := b.script(t, "mkfifo go; (read <go; echo late; touch lived) & echo early")
		if r.Stdout != "early\n" {
			t.Errorf("got %+v", r)
		}
		b.Sh(t, "echo >go; until test -e lived; do sleep 0.02; done")
	})
	t.Run("stdin is empty and there is no terminal", func(t *testing.T) {
		r := b.script(t, "sort; readlink /proc/self/fd/0; yes | head -1; ls /proc/$$/fd; read -r v </dev/tty")
		if r.Stdout != "/dev/null\ny\n0\n1\n2\n" || r.ExitStatus() != 1 || strings.Contains(r.Stderr, "Broken pipe") {
			t.Errorf("got %+v", r)
		}
	})
	t.Run("a stream is whole in both directions", func(t *testing.T) {
		sent := agentSeq(1_000_000)
		stream := harness.Must(b.Stream(harness.Context(t), proto.ExecRequest{Script: "cat; echo done >&2", OpenStdin: true, MaxOutput: 10}))(t)
		go func() {
			_, _ = io.WriteString(stream, sent)
			_ = stream.CloseStdin()
		}()
		var stdout, stderr strings.Builder
		r := harness.Must(stream.Copy(&stdout, &stderr))(t)
		if stdout.String() != sent || stderr.String() != "done\n" || r.Truncated || r.StdoutBytes != int64(len(sent)) {
			t.Errorf("got %d of %d bytes, and %+v", stdout.Len(), len(sent), r)
		}
	})
	t.Run("a stalled starter holds the command, but not its kill", func(t *testing.T) {
		stream := harness.Must(b.Stream(harness.Context(t), proto.ExecRequest{Argv: []string{"seq", "999999999"}}))(t)
		harness.Eventually(t, "output", func() error {
			reply := harness.Must(b.Expect(harness.Context(t), stream.Command.ID, proto.ExpectRequest{Offset: agentMiB}))(t)
			return agentWant(reply.Output != "", "none past the cap")
		})
		r := b.kill(t, stream.Command.ID, 0).Result
		var stdout strings.Builder
		harness.Must(stream.Copy(&stdout, nil))(t)
		if r.Outcome != proto.OutcomeCanceled || int64(stdout.Len()) != r.StdoutBytes || !strings.HasPrefix(agentSeq(1_500_000), stdout.String()) {
			t.Errorf("got %d bytes, and %+v", stdout.Len(), r)
		}
	})
	t.Run("a child that floods on adds little to an ended command", func(t *testing.T) {
		ctx := harness.Context(t)
		stream := harness.Must(b.Stream(ctx, proto.ExecRequest{Script: "cat /dev/zero >&2 & echo $! >flood.pid; read -r", OpenStdin: true, MaxOutput: 10}))(t)
		id := stream.Command.ID
		defer b.kill(t, id, 0)
		var atStall int64
		harness.Eventually(t, "the flood to stall", func() error {
			before := atStall
			_, _ = fmt.Sscanf(b.script(t, "grep wchar /proc/$(cat flood.pid)/io").Stdout, "wchar: %d", &atStall)
			return agentWant(atStall == before && atStall > agentMiB/2, "it has printed %d bytes", atStall)
		})
		harness.Check(t, b.SendInput(ctx, id, proto.InputRequest{Close: true}))
		r := b.wait(t, id)
		var stderr strings.Builder
		harness.Must(stream.Copy(nil, &stderr))(t)
		if r.StderrBytes-atStall > agentMiB/2 || int64(stderr.Len()) != r.StderrBytes {
			t.Errorf("it stalled at %d bytes and ended at %d, of which %d came", atStall, r.StderrBytes, stderr.Len())
		}
	})
	t.Run("a stalled reader holds nobody up and is told its gap", func(t *testing.T) {
		ctx := harness.Context(t)
		id := b.detach(t, proto.ExecRequest{Script: "read -r; seq 999999", OpenStdin: true})
		stalled := harness.Must(b.Attach(ctx, id, proto.AttachQuery{}))(t)
		other := harness.Must(b.Attach(ctx, id, proto.AttachQuery{}))(t)
		harness.Must(other.Write([]byte("\n")))(t)
		agentOutcome(t, harness.Must(other.Copy(nil, nil))(t), proto.OutcomeExited, 0)

		want, gaps := agentSeq(999999), 0
		var got strings.Builder
		stalled.OnGap = func(gap proto.Gap) {
			gaps++
			got.WriteString(want[gap.Offset : gap.Offset+gap.Bytes])
		}
		if harness.Must(stalled.Copy(&got, nil))(t); gaps == 0 || got.String() != want {
			t.Errorf("with its %d gaps filled in, got %d of %d bytes", gaps, got.Len(), len(want))
		}
	})
	t.Run("a dropped connection loses neither output nor status", func(t *testing.T) {
		ctx := harness.Context(t)
		stream := harness.Must(b.Stream(ctx, proto.ExecRequest{Script: "seq 50000; read -r; echo end; (exit 6)", OpenStdin: true}))(t)
		id := stream.Command.ID
		b.expect(t, id, "50000")
		_ = stream.Close()
		if r, err := stream.Copy(nil, nil); err == nil {
			t.Errorf("a broken stream gave %+v", r)
		}
		harness.Check(t, b.SendInput(ctx, id, proto.InputRequest{Close: true}))
		var rest strings.Builder
		r := harness.Must(harness.Must(b.Attach(ctx, id, proto.AttachQuery{StdoutOffset: 1000}))(t).Copy(&rest, nil))(t)
		if agentOutcome(t, r, proto.OutcomeExited, 6); rest.String() != (agentSeq(50000) + "end\n")[1000:] {
			t.Errorf("got %d bytes", rest.Len())
		}
	})
	t.Run("a terminal resizes and takes keys", func(t *testing.T) {
		req := proto.ExecRequest{Argv: []string{"bash", "--norc"}, Terminal: &proto.WindowSize{Rows: 10, Cols: 90}, User: "nobody"}
		stream := harness.Must(b.Stream(harness.Context(t), req))(t)
		id := stream.Command.ID
		harness.Check(t, stream.Resize(proto.WindowSize{Rows: 33, Cols: 111}))
		fmt.Fprint(stream, "stty size >/dev/stdout; sh -c 'echo $((6*7)); exec tail -f /dev/null'\r")
		b.expect(t, id, `33 111\s+42`)
		fmt.Fprint(stream, "\x03")
		harness.Eventually(t, "the job's end", func() error { return agentWant(len(b.processes(t, id)) == 1, "it runs") })
		fmt.Fprint(stream, "exit\r")
		agentOutcome(t, harness.Must(stream.Copy(nil, nil))(t), proto.OutcomeExited, 130)
	})
	t.Run("a terminal's input stays ended", func(t *testing.T) {
		req := proto.ExecRequest{Argv: []string{"bash", "--norc"}, Terminal: &proto.WindowSize{}, Stdin: "cat; cat; (exit 4)\n"}
		agentOutcome(t, b.Do(t, req), proto.OutcomeExited, 4)
	})
	t.Run("input for a command that takes none is refused", func(t *testing.T) {
		id := b.detach(t, proto.ExecRequest{Argv: []string{"sleep", "600"}})
		if err := b.SendInput(harness.Context(t), id, proto.InputRequest{Data: "x"}); !errors.Is(err, proto.CodeStdinClosed) {
			t.Errorf("got %v", err)
		}
		harness.Must(b.Signal(harness.Context(t), id, "INT"))(t)
		agentOutcome(t, b.wait(t, id), proto.OutcomeSignaled, 130)
	})
}

func TestAgentOutputBudget(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Busybox, harness.AgentOptions{Limits: proto.Limits{Memory: 96 * agentMiB}})
	var ids []string
	for range 30 {
		ids = append(ids, b.detach(t, proto.ExecRequest{Script: "read -r x; head -c 8000000 /dev/zero; echo end >&2; read -r x", OpenStdin: true, MaxOutput: 10 * agentMiB}))
	}
	for _, id := range ids {
		harness.Check(t, b.SendInput(harness.Context(t), id, proto.InputRequest{Data: "\n"}))
	}
	for _, id := range ids {
		harness.Must(b.Expect(harness.Context(t), id, proto.ExpectRequest{Stream: proto.Stderr, Patterns: []string{"end"}, Timeout: agentLong}))(t)
	}
	b.unharmed(t)
	short := 0
	for _, id := range ids {
		if r := b.kill(t, id, 0).Result; strings.Contains(r.Message, "cut before the cap") && r.StdoutBytes == 8_000_000 {
			short++
		}
	}
	if peak := b.peakMemory(t); short == 0 || peak > 64*agentMiB {
		t.Errorf("%d results say that they were cut early, and the agent has used %d MiB", short, peak/agentMiB)
	}
}
