package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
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
