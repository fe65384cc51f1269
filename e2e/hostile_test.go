package e2e

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func TestAHostileAgentIsContained(t *testing.T) {
	t.Parallel()
	standIn := filepath.Join(harness.Dir(t), "hostile")
	build := exec.Command("go", "build", "-o", standIn, "./hostile")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	harness.Run(t, build).OK(t)
	sup := harness.StartSupervisor(t, harness.Options{
		Flags:  []string{"--agent-binary", standIn},
		Config: "[agent]\nreply_timeout = '3s'\nmax_transfer = '8m'\n",
	})
	box := sup.Create(t, harness.Static, proto.Spec{})

	file := proto.FileQuery{Path: "f"}
	calls := map[string]func(ctx context.Context, id string) error{
		"exec": func(ctx context.Context, id string) error {
			return hostileError(box.Exec(ctx, proto.ExecRequest{ID: id, Argv: []string{"x"}}))
		},
		"stat": func(ctx context.Context, _ string) error { return hostileError(box.StatFile(ctx, file)) },
		"list": func(ctx context.Context, _ string) error { return hostileError(box.ListFiles(ctx, file)) },
		"ps":   func(ctx context.Context, _ string) error { return hostileError(box.Processes(ctx)) },
		"port": func(ctx context.Context, _ string) error { return hostileError(box.DialPort(ctx, 80)) },
		"read": func(ctx context.Context, _ string) error {
			content, err := box.ReadFile(ctx, file)
			if err != nil {
				return err
			}
			defer content.Close()
			return hostileError(io.Copy(io.Discard, content))
		},
		"stream": func(ctx context.Context, id string) error {
			stream, err := box.Stream(ctx, proto.ExecRequest{ID: id, Argv: []string{"x"}})
			if err != nil {
				return err
			}
			defer stream.Close()
			return hostileError(stream.Copy(io.Discard, io.Discard))
		},
	}
	type outcome struct {
		id   string
		want proto.Code
		err  error
	}
	outcomes, started := make(chan outcome, 100), 0
	for want, ids := range map[proto.Code]string{
		proto.CodeBadAgentReply: `not-json:exec redirect:exec endless-string:exec endless-error:exec other-command:exec no-exit-code:exec
			supervisor-code:exec supervisor-code:port endless-string:stat not-json:ps endless-list:ps empty-items:ps climbing-name:list
			endless-header:port not-json:stream early-frame:stream huge-frame:stream bad-channel:stream bad-control:stream
			two-starts:stream empty-result:stream`,
		proto.CodeDeadline:         "silent:stat silent:read silent:port silent:stream trickle:exec trickle:ps mute-stream:stream",
		proto.CodeAgentUnreachable: "not-http:exec endless-header:exec cut-short:exec",
		// A transfer that has begun can only be broken off.
		proto.CodeUnreachable: "endless-string:read cut-short:read trickle:read",
	} {
		for id := range strings.FieldsSeq(ids) {
			_, call, _ := strings.Cut(id, ":")
			ctx := client.WithRequestID(harness.Context(t), id)
			started++
			go func() { outcomes <- outcome{id, want, calls[call](ctx, id)} }()
		}
	}
	for range started {
		// On a loaded machine, an endless reply may run out of time before it runs out of room.
		if o := <-outcomes; !errors.Is(o.err, o.want) && (!errors.Is(o.err, proto.CodeDeadline) || o.want == proto.CodeUnreachable) {
			t.Errorf("%s: got %+v, want %s", o.id, proto.ErrorOf(o.err), o.want)
		} else if strings.Contains(o.err.Error(), "\x1b") {
			t.Errorf("%s: the message holds a control character: %q", o.id, o.err)
		}
	}

	var passedOn strings.Builder
	watching := harness.Must(client.New(sup.Address, client.WithTransport(func(next http.RoundTripper) http.RoundTripper {
		return hostileTap{next, &passedOn}
	})))(t)
	defer watching.Close()
	harness.Check(t, hostileError(watching.Sandbox(box.Name()).Exec(client.WithRequestID(harness.Context(t), "honest"), proto.ExecRequest{ID: "honest", Argv: []string{"x"}})))
	if reply := passedOn.String(); !strings.Contains(reply, `"exit_code":0`) || strings.Contains(reply, "planted") {
		t.Errorf("a header or field of the agent's own was passed on:\n%s", reply)
	}

	history := harness.Must(box.History(harness.Context(t), proto.TimelineQuery{Kinds: []string{"file"}}))(t)
	if i := slices.IndexFunc(history, func(c proto.Call) bool { return c.Error == nil }); i >= 0 {
		t.Errorf("history takes a failed call for a success: %+v", history[i])
	}
	status := harness.Must(harness.Must(procfs.NewProc(sup.Process.PID()))(t).NewStatus())(t)
	if status.VmHWM > 400<<20 {
		t.Errorf("the supervisor grew to %d MiB", status.VmHWM>>20)
	}
}

func hostileError[T any](_ T, err error) error { return err }

// A hostileTap copies each reply, with its header.
type hostileTap struct {
	next http.RoundTripper
	copy io.Writer
}

func (h hostileTap) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := h.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	dump, err := httputil.DumpResponse(resp, true)
	_, _ = h.copy.Write(dump)
	return resp, err
}
