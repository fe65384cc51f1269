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
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// stalledCall sends a request, or the start of one, and reads nothing until the connection is closed.
func (b agentBox) stalledCall(t *testing.T, line, body string, unsent int) net.Conn {
	t.Helper()
	conn := harness.Must(net.Dial("unix", b.Socket))(t)
	t.Cleanup(func() { _ = conn.Close() })
	// The write ends with the connection, if the agent does not take it all.
	go fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", line, len(body)+unsent, body)
	return conn
}

// A fullLoad fills an agent's bounds, and remembers what holds them.
type fullLoad struct {
	agentBox
	stalled  []io.Closer
	commands []string
}

// untilBusy repeats a call until the agent refuses it, or its connection.
func (l *fullLoad) untilBusy(t *testing.T, call func() (id string, err error)) {
	t.Helper()
	agentAdmitted(t, func() error {
		id, err := call()
		if err == nil {
			l.commands = append(l.commands, id)
		}
		if errors.Is(err, proto.CodeUnreachable) {
			return proto.CodeBusy // whether the agent lives is checked afterwards
		}
		return err
	})
}

func (l *fullLoad) fillStreams(t *testing.T) {
	l.untilBusy(t, func() (string, error) {
		stream, err := l.Stream(harness.Context(t), proto.ExecRequest{Script: "cat /dev/zero >&2 & exec cat /dev/zero"})
		if err != nil {
			return "", err
		}
		l.stalled = append(l.stalled, stream)
		return stream.Command.ID, nil
	})
}

func (l *fullLoad) fillCommands(t *testing.T) {
	l.untilBusy(t, func() (string, error) {
		command, err := l.Detach(harness.Context(t), proto.ExecRequest{Script: "head -c 8M /dev/zero >&2; head -c 8M /dev/zero; exec sleep 600"})
		if err != nil {
			return "", err
		}
		return command.ID, nil
	})
}

// fillCalls makes more calls than the agent takes, so its connections reach their bound too.
func (l *fullLoad) fillCalls(t *testing.T) {
	large := `{"argv":["wc"],"stdin":"` + strings.Repeat("x", agentMiB-100)
	for range 25 {
		l.stalled = append(l.stalled,
			l.stalledCall(t, "POST /execute", `{"command":"head -c 2000000 /dev/urandom; false","shell":true,"check":true}`, 0),
			l.stalledCall(t, "POST /v1/exec", large, 2),
			l.stalledCall(t, "GET /v1/files/content?path=large", "", 0),
			l.stalledCall(t, "PUT /v1/files/content?path=upload", large, 2),
			l.stalledCall(t, "POST /read_file", `{"path":"whole"}`, 0),
			l.stalledCall(t, "GET /v1/commands", "", 0),
		)
	}
}

func TestSmallestSandboxOutlivesEveryBoundAtOnce(t *testing.T) {
	t.Parallel()
	type stage = func(*fullLoad, *testing.T)
	streams, commands, calls := (*fullLoad).fillStreams, (*fullLoad).fillCommands, (*fullLoad).fillCalls
	// 24 MiB is the least that a sandbox gets, and 32 MiB the least in which the budget is a whole quarter.
	for name, c := range map[string]struct {
		limit  int64
		stages []stage
	}{
		"streams first":   {24, []stage{streams, commands, calls}},
		"calls first":     {24, []stage{calls, commands, streams}},
		"a whole quarter": {32, []stage{calls, commands, streams}},
	} {
		for range *agentRepeat {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				l := &fullLoad{agentBox: startAgentBox(t, harness.Busybox, harness.AgentOptions{Limits: proto.Limits{Memory: c.limit * agentMiB}})}
				l.Sh(t, "truncate -s 64M large; truncate -s 2M whole")
				// Commands that cannot start fill the lists of ended commands quickly, with records of the greatest length.
				absent := proto.ExecRequest{Argv: []string{"/absent", strings.Repeat("x", 1<<10)}}
				for range 200 {
					l.Do(t, absent)
					l.detach(t, absent)
				}
				for _, fill := range c.stages {
					fill(l, t)
				}
				harness.Eventually(t, "every flood to stall or end", func() error {
					processes, err := l.Processes(harness.Context(t))
					if state := l.Inspect(t, l.Container).State; !state.Running {
						t.Fatalf("the agent ended with status %d", state.ExitCode)
					}
					return errors.Join(err, agentWant(!slices.ContainsFunc(processes, func(p proto.Process) bool {
						return p.PID != 1 && (p.State == "R" || strings.HasPrefix(p.Args, "head"))
					}), "some run"))
				})
				for _, id := range l.commands {
					l.kill(t, id, 0)
				}
				for _, call := range l.stalled {
					_ = call.Close()
				}
				harness.Eventually(t, "memory for a large request", func() error {
					_, err := l.Exec(harness.Context(t), proto.ExecRequest{Argv: []string{"wc"}, Stdin: strings.Repeat("x", agentMiB-100)})
					return err
				})
				l.unharmed(t)
			})
		}
	}
}

func TestAgentBoundsFollowAChangedMemoryLimit(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Busybox, harness.AgentOptions{Limits: proto.Limits{Memory: 32 * agentMiB}})
	for _, change := range []struct {
		limit string
		want  error
	}{{"128m", nil}, {"32m", proto.CodeTooLarge}} {
		b.Docker(t, "update", "--memory", change.limit, "--memory-swap", change.limit, b.Container)
		harness.Eventually(t, "the bound of a sandbox of "+change.limit, func() error {
			_, err := b.Exec(harness.Context(t), proto.ExecRequest{Argv: []string{"wc"}, Stdin: strings.Repeat("x", 3*agentMiB)})
			return agentWant(errors.Is(err, change.want), "a request of 3 MiB gave %v", err)
		})
	}
}

// Release 0.1.0 took a cap of an eighth of the memory limit.
func TestSmallestSandboxTakesAnOutputCapOfAnEighthOfItsMemory(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Busybox, harness.AgentOptions{Limits: proto.Limits{Memory: 24 * agentMiB}})
	result := b.Do(t, proto.ExecRequest{Script: "yes | head -c 1000000", MaxOutput: 3 * agentMiB})
	if len(result.Stdout) != 1000000 || result.Truncated {
		t.Errorf("it kept %d bytes: %s", len(result.Stdout), result.Message)
	}
}

// An impatientConn fails a write that the other end does not take.
type impatientConn struct{ net.Conn }

func (c impatientConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(time.Second))
	return c.Conn.Write(p)
}

func TestAgentSeesAClientLeaveWhileItsInputIsStuck(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Busybox, harness.AgentOptions{})
	b.detach(t, proto.ExecRequest{Argv: []string{"nc", "-ll", "-p", "9000", "-e", "sleep", "1000"}})
	impatient := harness.Must(client.NewAgent("unix://"+b.Socket, client.WithDialer(func(context.Context) (net.Conn, error) {
		conn, err := net.Dial("unix", b.Socket)
		return impatientConn{conn}, err
	})))(t)
	for id, open := range map[string]func(context.Context) (io.WriteCloser, error){
		"stream": func(ctx context.Context) (io.WriteCloser, error) {
			return impatient.Stream(ctx, proto.ExecRequest{Argv: []string{"sleep", "1000"}, OpenStdin: true})
		},
		"port": func(ctx context.Context) (io.WriteCloser, error) { return impatient.DialPort(ctx, 9000) },
	} {
		var input io.WriteCloser
		harness.Eventually(t, "an open "+id, func() (err error) {
			input, err = open(client.WithRequestID(t.Context(), id))
			return err
		})
		if n, err := input.Write(make([]byte, 64*agentMiB)); err == nil {
			t.Fatalf("the %s took all %d bytes", id, n)
		}
		harness.Check(t, input.Close())
		// A request is logged when its handler returns.
		harness.Eventually(t, "the end of the "+id, func() error {
			return agentWant(slices.ContainsFunc(b.records(t), func(r proto.LogRecord) bool {
				return r.Log == proto.LogAccess && r.RequestID == id && r.Status == http.StatusSwitchingProtocols
			}), "the agent still holds it")
		})
	}
}
