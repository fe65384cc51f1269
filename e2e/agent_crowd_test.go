package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// agentCrowd makes n calls at once, all of which must succeed.
func agentCrowd(t *testing.T, n int, call func(ctx context.Context, i int) error) {
	t.Helper()
	var group sync.WaitGroup
	failures := make([]error, n)
	for i := range n {
		group.Go(func() { failures[i] = call(harness.Context(t), i) })
	}
	group.Wait()
	if err := errors.Join(failures...); err != nil {
		t.Fatalf("%.1000v", err)
	}
}

func TestAgentNeedsNoThreadForACrowdOfSessions(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Busybox, harness.AgentOptions{Limits: proto.Limits{PIDs: 64}})
	id := b.detach(t, proto.ExecRequest{Script: "(while :; do sleep 600 & done); sleep 600 & echo full; wait"})
	b.expect(t, id, "full")
	agentCrowd(t, 250, func(ctx context.Context, i int) error {
		_, err := b.CreateSession(ctx, proto.SessionRequest{Name: fmt.Sprint("s", i)})
		return agentWant(errors.Is(err, proto.CodePIDLimit) || errors.Is(err, proto.CodeBusy), "got %v", err)
	})
	b.kill(t, id, 0)
	b.unharmed(t)
}

func TestAgentFitsLargeCallsInASmallSandbox(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Busybox, harness.AgentOptions{Limits: proto.Limits{Memory: 32 * agentMiB}})
	b.Sh(t, "truncate -s 4M fits; truncate -s 5M over")
	text := strings.Repeat("a line\n", 200_000)
	raw := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", b.Socket)
	}}}
	post := func(path, body, want string) func(context.Context, int) error {
		return func(context.Context, int) error {
			response, err := raw.Post("http://agent"+path, "application/json", strings.NewReader(body))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			reply, err := io.ReadAll(response.Body)
			return agentWant(err == nil && strings.Contains(string(reply), want), "%s gave %.200s, %v", path, reply, err)
		}
	}

	if _, err := b.Exec(harness.Context(t), proto.ExecRequest{Argv: []string{"wc"}, Stdin: text + text}); !errors.Is(err, proto.CodeTooLarge) {
		t.Errorf("a request of 3 MiB gave %v", err)
	}
	agentCrowd(t, 8, post("/v1/exec", fmt.Sprintf(`{"argv":["wc","-l"],"stdin":%q}`, text[:len(text)/2]), `"stdout":"100000\n"`))
	agentCrowd(t, 8, post("/write_file", fmt.Sprintf(`{"path":"/tmp/f","content":%q}`, text), `"success":true`))
	agentCrowd(t, 1, post("/read_file", `{"path":"over"}`, "takes up to 4 MiB"))
	agentCrowd(t, 3, post("/read_file", `{"path":"fits"}`, `\u0000"}`))
	agentCrowd(t, 8, post("/execute", `{"command":"head -c 2000000 /dev/urandom; false","shell":true,"check":true}`, "bytes of output were cut here"))
	agentCrowd(t, 200, func(ctx context.Context, _ int) error {
		content, err := b.ReadFile(ctx, proto.FileQuery{Path: "/tmp/f"})
		if err != nil {
			return err
		}
		defer content.Close()
		n, err := io.Copy(io.Discard, content)
		return agentWant(err == nil && int(n) == len(text), "read %d bytes, %v", n, err)
	})
	b.unharmed(t)
}

// agentAdmitted repeats a call until the agent is busy, and returns how many it took.
func agentAdmitted(t *testing.T, call func() error) int {
	t.Helper()
	const pastEveryBound = 2000
	for n := range pastEveryBound {
		err := call()
		if errors.Is(err, proto.CodeBusy) {
			return n
		}
		harness.Check(t, err)
	}
	t.Fatal("the agent refused nothing")
	return 0
}

func TestAgentOutlivesACrowdOfFloods(t *testing.T) {
	t.Parallel()
	flood := proto.ExecRequest{Script: "cat /dev/zero >&2 & exec cat /dev/zero"}
	for _, size := range []struct{ mebibytes, streams, commands int }{{16, 8, 32}, {32, 24, 64}} {
		start := func(t *testing.T) agentBox {
			return startAgentBox(t, harness.Busybox, harness.AgentOptions{Limits: proto.Limits{Memory: int64(size.mebibytes) * agentMiB}})
		}
		t.Run(fmt.Sprint("stalled streams in ", size.mebibytes, " MiB"), func(t *testing.T) {
			b := start(t)
			var streams []*client.Stream
			admitted := agentAdmitted(t, func() error {
				stream, err := b.Stream(harness.Context(t), flood)
				if err == nil {
					streams = append(streams, stream)
				}
				return err
			})
			if admitted != size.streams {
				t.Errorf("it took %d streams, want %d", admitted, size.streams)
			}
			harness.Eventually(t, "every flood to stall", func() error {
				return agentWant(!slices.ContainsFunc(b.processes(t, ""), func(p proto.Process) bool { return p.State == "R" }), "some run")
			})
			if _, err := b.Attach(harness.Context(t), streams[0].Command.ID, proto.AttachQuery{}); !errors.Is(err, proto.CodeBusy) {
				t.Errorf("one more reader got %v", err)
			}
			for _, stream := range streams {
				b.kill(t, stream.Command.ID, 0)
			}
			for _, stream := range streams {
				var stdout, stderr strings.Builder
				if r := harness.Must(stream.Copy(&stdout, &stderr))(t); int64(stdout.Len()) != r.StdoutBytes || int64(stderr.Len()) != r.StderrBytes {
					t.Errorf("got %d and %d bytes of %d and %d", stdout.Len(), stderr.Len(), r.StdoutBytes, r.StderrBytes)
				}
				_ = stream.Close()
			}
			harness.Eventually(t, "room for a stream", func() error {
				stream, err := b.Stream(harness.Context(t), proto.ExecRequest{Argv: []string{"true"}})
				if err != nil {
					return err
				}
				return stream.Close()
			})
			b.unharmed(t)
		})
		t.Run(fmt.Sprint("background commands in ", size.mebibytes, " MiB"), func(t *testing.T) {
			b := start(t)
			var ids []string
			admitted := agentAdmitted(t, func() error {
				command, err := b.Detach(harness.Context(t), proto.ExecRequest{Script: "read -r; exec head -c 8M /dev/zero", OpenStdin: true})
				if err == nil {
					ids = append(ids, command.ID)
				}
				return err
			})
			if admitted != size.commands {
				t.Errorf("it took %d commands, want %d", admitted, size.commands)
			}
			agentCrowd(t, 8, func(ctx context.Context, first int) error {
				for i := first; i < len(ids); i += 8 {
					if err := b.SendInput(ctx, ids[i], proto.InputRequest{Close: true}); err != nil {
						return err
					}
				}
				return nil
			})
			for _, id := range ids {
				b.wait(t, id)
			}
			b.unharmed(t)
		})
	}
}
