package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func TestAHostileAgentIsContained(t *testing.T) {
	t.Parallel()
	standIn := filepath.Join(harness.Dir(t), "hostile")
	build := exec.Command("go", "build", "-o", standIn, "./hostile")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	harness.Run(t, build).OK(t)
	harness.WithinMemory(t, hostileMemory, harness.Options{
		Flags:  []string{"--agent-binary", standIn},
		Config: "[agent]\nreply_timeout = '3s'\nmax_transfer = '8m'\n[lifecycle]\nprobe_interval = '200ms'\nprobe_timeout = '2s'\n",
	}, hostileScenario)
}

func hostileScenario(t *testing.T, sup *harness.Supervisor) {
	// The stand-in's links point at this file of the host's.
	decoy := filepath.Join(harness.Dir(t), "decoy")
	harness.Check(t, os.WriteFile(decoy, []byte(`{"boot":"2","seq":1,"msg":"decoy"}`+"\n"), 0o644))
	neighbour := sup.Create(t, harness.Busybox, proto.Spec{
		Env:    map[string]string{"HONEST_AGENT": "/honest"},
		Mounts: []proto.Mount{{Source: harness.Program(t, rig.Agent), Target: "/honest", ReadOnly: true}},
	})
	box := sup.Create(t, harness.Static, proto.Spec{Env: map[string]string{"DECOY": decoy}, Recover: proto.RecoverManual})

	t.Run("a caller gets an error that names the fault", func(t *testing.T) { hostileCalls(t, box, func() { neighbour.Sh(t, "echo meanwhile") }) })

	t.Run("what an older agent lacks names the restart", func(t *testing.T) {
		err := hostileError(box.StatFile(client.WithRequestID(harness.Context(t), "older"), proto.FileQuery{Path: "f"}))
		if restart := "bulkhead stop " + box.Name() + " && bulkhead start " + box.Name(); !errors.Is(err, proto.CodeUnsupported) || !strings.Contains(proto.ErrorOf(err).Hint, restart) {
			t.Errorf("got %+v", proto.ErrorOf(err))
		}
	})

	t.Run("nothing of the agent's own is passed on", func(t *testing.T) {
		var passedOn strings.Builder
		watching := harness.Must(client.New(sup.Address, client.WithTransport(func(next http.RoundTripper) http.RoundTripper {
			return hostileTap{next, &passedOn}
		})))(t)
		defer watching.Close()
		harness.Must(watching.Sandbox(box.Name()).Exec(client.WithRequestID(harness.Context(t), "honest"), proto.ExecRequest{ID: "honest", Argv: []string{"x"}}))(t)
		if reply := passedOn.String(); !strings.Contains(reply, `"exit_code":0`) || strings.Contains(reply, "planted") {
			t.Errorf("got:\n%s", reply)
		}
	})

	t.Run("an endless stream is passed on, and not held", func(t *testing.T) {
		const id = "endless-frames"
		stream := harness.Must(box.Stream(client.WithRequestID(harness.Context(t), id), proto.ExecRequest{ID: id, Argv: []string{"x"}}))(t)
		defer stream.Close()
		if _, err := stream.Copy(&hostileSink{room: hostileMemory}, io.Discard); !errors.Is(err, io.ErrShortWrite) {
			t.Error(err)
		}
	})

	t.Run("its probes and its journal reach the record only as tame text", func(t *testing.T) {
		harness.Eventually(t, "the last fault, and no link but that for the logs", func() error {
			if left := harness.Must(box.Resources(harness.Context(t)))(t).Unavailable; !slices.Equal(left, []string{"/var/log/bulkhead/agent.log"}) {
				return fmt.Errorf("it reports %q", left)
			}
			if len(harness.Must(box.Events(harness.Context(t), proto.TimelineQuery{Kinds: []string{"limit"}}))(t)) == 0 || box.Info(t).Health != proto.Degraded {
				return errors.New("its reports have not come")
			}
			return nil
		})
		for _, command := range []string{"status BOX", "ls", "top", "events BOX -n 20", "history BOX", "diagnose BOX", "log search BOX -n 20"} {
			if out := sup.CLI(t, strings.Fields(strings.Replace(command, "BOX", box.Name(), 1))...).OK(t); len(out) > 32<<10 || strings.Contains(out, "\x1b") || strings.Contains(out, "preempted") && command[0] == 'e' {
				t.Errorf("%s prints %d bytes: %.2000q", command, len(out), out)
			}
		}
	})

	t.Run("a link in place of its logs is not followed", func(t *testing.T) {
		sup.Docker(t, "kill", box.Container(t))
		box.AwaitState(t, proto.StateCrashed)
		harness.Must(box.Delete(harness.Context(t)))(t)
		if found := logMatches(t, box, proto.LogQuery{Keywords: []string{"^decoy$"}}); slices.ContainsFunc(found, func(m proto.LogMatch) bool { return m.Gap == nil }) {
			t.Error("a file of the host's is in the logs")
		}
	})

	if status := neighbour.Info(t); status.State != proto.StateRunning || status.Restarts > 0 {
		t.Errorf("the neighbour is %+v", status)
	}
	if _, lost := checkEachRecordOnce(t, neighbour); lost > 0 {
		t.Errorf("the neighbour lost %d records", lost)
	}
}

// hostileMemory is the most that the supervisor may take, with all faults at once.
const hostileMemory = 300 << 20

// hostileCalls makes every faulty call at once, and runs meanwhile as each one ends.
func hostileCalls(t *testing.T, box *harness.Sandbox, meanwhile func()) {
	t.Helper()
	file := proto.FileQuery{Path: "f"}
	calls := map[string]func(ctx context.Context, id string) error{
		"exec": func(ctx context.Context, id string) error {
			return hostileError(box.Exec(ctx, proto.ExecRequest{ID: id, Argv: []string{"x"}}))
		},
		"stat": func(ctx context.Context, _ string) error { return hostileError(box.StatFile(ctx, file)) },
		"list": func(ctx context.Context, _ string) error { return hostileError(box.ListFiles(ctx, file)) },
		"ps":   func(ctx context.Context, _ string) error { return hostileError(box.Processes(ctx)) },
		"port": func(ctx context.Context, _ string) error { return hostileError(box.DialPort(ctx, 80)) },
		"write": func(ctx context.Context, _ string) error {
			return hostileError(box.WriteFile(ctx, file, strings.NewReader("x")))
		},
		"health":    func(ctx context.Context, _ string) error { return hostileError(box.Health(ctx)) },
		"resources": func(ctx context.Context, _ string) error { return hostileError(box.Resources(ctx)) },
		"journal": func(ctx context.Context, _ string) error {
			for _, err := range box.Journal(ctx, proto.JournalQuery{}) {
				return err
			}
			return nil
		},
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
			two-starts:stream empty-result:stream endless-item:list not-json:write endless-string:write
			not-json:health swollen-health:health honest:health not-json:resources endless-string:resources honest:resources
			not-json:journal endless-string:journal honest:journal`,
		proto.CodeDeadline: `silent:stat silent:read silent:port silent:stream trickle:exec trickle:ps mute-stream:stream
			trickle:write silent:health trickle:resources silent:journal trickle:journal`,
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
		meanwhile()
		// On a loaded machine, an endless reply may run out of time before it runs out of room.
		if o := <-outcomes; !errors.Is(o.err, o.want) && (!errors.Is(o.err, proto.CodeDeadline) || o.want == proto.CodeUnreachable) {
			t.Errorf("%s: got %+v, want %s", o.id, proto.ErrorOf(o.err), o.want)
		} else if strings.Contains(o.err.Error(), "\x1b") {
			t.Errorf("%s: the message holds a control character: %q", o.id, o.err)
		}
	}

	history := harness.Must(box.History(harness.Context(t), proto.TimelineQuery{Kinds: []string{"file"}}))(t)
	if i := slices.IndexFunc(history, func(c proto.Call) bool { return c.Error == nil }); i >= 0 {
		t.Errorf("history takes a failed call for a success: %+v", history[i])
	}
}

// A hostileSink takes so many bytes, and then fails.
type hostileSink struct{ room int }

func (s *hostileSink) Write(p []byte) (int, error) {
	if s.room -= len(p); s.room < 0 {
		return 0, io.ErrShortWrite
	}
	return len(p), nil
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
