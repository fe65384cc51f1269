package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/command"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/journal"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/monitor"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/network"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/reaper"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// spawner is shared, since a process has one reaper. These tests run an agent that is not PID 1.
var spawner *process.Spawner

var budgetSize = memory.Fixed(32 << 20)

func TestMain(m *testing.M) {
	children, err := reaper.New()
	if err == nil {
		spawner, err = process.NewSpawner(children, process.Defaults{Env: os.Environ(), Dir: os.TempDir()}, budgetSize)
	}
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
}

type testAgent struct {
	*client.Agent
	server *Server
	socket string
	http   *http.Client
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func startAgent(t *testing.T, token string, mounted Handler) *testAgent {
	t.Helper()
	logs := journal.Open(journal.Config{Dir: t.TempDir(), Budget: journal.DefaultBudget})
	labels := new(monitor.Labels)
	watcher := monitor.New(monitor.Config{Threshold: monitor.DefaultThreshold}, spawner.Tree, logs, labels)
	commands := command.NewRegistry(command.Config{Spawner: spawner, Monitor: watcher, Labels: labels, Journal: logs, Memory: budgetSize, Network: network.New(budgetSize), Token: token})
	a := &testAgent{server: New(Services{Commands: commands, Monitor: watcher, Journal: logs, Spawner: spawner}, token, Fallback{mounted, (*Call).fail})}
	dir := must(os.MkdirTemp("", "api"))(t)
	a.socket = filepath.Join(dir, "s")
	l := must(net.Listen("unix", a.socket))(t)
	go func() { _ = a.server.Serve(l, TokenRequired) }()
	a.Agent = must(client.NewAgent("unix://"+a.socket, client.WithToken(token)))(t)
	a.http = &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", a.socket)
	}}}
	t.Cleanup(func() {
		for _, c := range commands.Commands() {
			if c.State != proto.CommandEnded {
				_, _ = commands.Kill(c.ID, proto.KillRequest{Grace: 1})
			}
		}
		logs.Close()
		a.server.Shutdown(t.Context())
		_ = os.RemoveAll(dir)
	})
	return a
}

// send makes a request that the client would not.
func (a *testAgent) send(t *testing.T, method, path string, body io.Reader) (status int, reply string, err error) {
	t.Helper()
	response, err := a.http.Do(must(http.NewRequest(method, "http://agent"+path, body))(t))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s", what)
		}
	}
}

func (a *testAgent) logged(t *testing.T) string {
	t.Helper()
	var lines strings.Builder
	if err := a.server.Journal.Read(t.Context(), proto.JournalQuery{}, &lines, func() error { return nil }); err != nil {
		t.Fatal(err)
	}
	return lines.String()
}

func TestEveryRouteOfAnAgentNeedsItsToken(t *testing.T) {
	a := startAgent(t, "the-token", func(*Call) error { return nil })
	for _, route := range append(proto.Routes(), proto.Route{Method: "GET", Path: "x/mounted"}) {
		if route.Scope == proto.ScopeAgent {
			if status, reply, _ := a.send(t, route.Method, prefix+route.Fill("1"), nil); status != http.StatusUnauthorized {
				t.Errorf("%s %s gave %d %s", route.Method, route.Path, status, reply)
			}
		}
	}
	wrong := must(client.NewAgent("unix://"+a.socket, client.WithToken("the-tokeN")))(t)
	if _, err := wrong.Health(t.Context()); !errors.Is(err, proto.CodeUnauthorized) {
		t.Errorf("a wrong token gave %v", err)
	}
	must(a.Health(t.Context()))(t)
}

func TestPanicFailsOneRequest(t *testing.T) {
	a := startAgent(t, "", func(*Call) error { panic("boom") })
	if status, reply, _ := a.send(t, "GET", "/x", nil); status != http.StatusInternalServerError || !strings.Contains(reply, `"internal"`) {
		t.Errorf("got %d %s", status, reply)
	}
	must(a.Health(t.Context()))(t)
	if logged := a.logged(t); !strings.Contains(logged, "boom") || !strings.Contains(logged, `"status":500`) {
		t.Errorf("the log is %s", logged)
	}
}

func TestReplyThatFailsMidwayNeverEndsCleanly(t *testing.T) {
	a := startAgent(t, "", func(c *Call) error {
		var size, promised int
		_, _ = fmt.Sscanf(c.Path, "/%d/%d", &size, &promised)
		_, _ = c.Stream(proto.MediaBytes, int64(promised)).Write(make([]byte, size))
		return proto.CodeDiskFull.Errorf("no room")
	})
	if status, reply, _ := a.send(t, "GET", "/10/-1", nil); status != http.StatusInsufficientStorage || !strings.HasPrefix(reply, `{"error"`) {
		t.Errorf("before anything was sent: %d %q", status, reply)
	}
	for _, path := range []string{"/200000/-1", "/200000/300000"} {
		if _, _, err := a.send(t, "GET", path, nil); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%s ended with %v", path, err)
		}
	}
}

func TestBodyThatIsCutShortIsAnError(t *testing.T) {
	read := make(chan error, 1)
	a := startAgent(t, "", func(c *Call) error {
		_, err := io.Copy(io.Discard, c.Body())
		read <- err
		return err
	})
	for _, framing := range []string{"Content-Length: 90000\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\nfffff\r\n"} {
		conn := must(net.Dial("unix", a.socket))(t)
		fmt.Fprint(conn, "PUT /x HTTP/1.1\r\nHost: a\r\n", framing, strings.Repeat("x", 50000))
		_ = conn.Close()
		if err := <-read; !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%q ended with %v", framing, err)
		}
	}
}

func TestContextEndsWhenTheClientLeaves(t *testing.T) {
	ended := make(chan error)
	a := startAgent(t, "", func(c *Call) error {
		<-c.Context().Done()
		ended <- context.Cause(c.Context())
		return nil
	})
	conn := must(net.Dial("unix", a.socket))(t)
	fmt.Fprint(conn, "GET /x HTTP/1.1\r\nHost: a\r\n\r\n")
	_ = conn.Close()
	if err := <-ended; !errors.Is(err, errClientGone) {
		t.Errorf("got %v", err)
	}
}

func TestBadRequestsAreNamed(t *testing.T) {
	a := startAgent(t, "", nil)
	huge := `{"argv":["cat"],"stdin":"` + strings.Repeat("x", MaxBody) + `"}`
	for _, c := range []struct {
		method, path string
		body         io.Reader
		want         proto.Code
	}{
		{"POST", "/v1/exec", strings.NewReader(`{"argv":["true"],"timeout":1}`), proto.CodeInvalidRequest},
		{"POST", "/v1/exec", strings.NewReader(`{"argv":["true"]} {}`), proto.CodeInvalidRequest},
		{"POST", "/v1/exec", strings.NewReader(`{"argv":["true"`), proto.CodeInvalidRequest},
		{"POST", "/v1/exec", nil, proto.CodeInvalidRequest},
		{"POST", "/v1/exec", strings.NewReader(`{"argv":["a\u0000"]}`), proto.CodeInvalidRequest},
		{"POST", "/v1/exec", strings.NewReader(`{"argv":["true"],"env":{"A=B":""}}`), proto.CodeInvalidRequest},
		{"POST", "/v1/exec", strings.NewReader(`{"argv":["true"],"id":"a/b"}`), proto.CodeInvalidRequest},
		{"POST", "/v1/exec", strings.NewReader(`{"argv":["true"],"stdin":"!","encoding":"base64"}`), proto.CodeInvalidRequest},
		{"POST", "/v1/exec", strings.NewReader(`{"argv":["true"],"max_output_bytes":99999999999}`), proto.CodeTooLarge},
		{"POST", "/v1/exec", strings.NewReader(huge), proto.CodeTooLarge},
		{"POST", "/v1/exec", io.MultiReader(strings.NewReader(huge)), proto.CodeTooLarge},
		{"POST", "/v1/commands/x/expect", strings.NewReader(`{"patterns":["("]}`), proto.CodeInvalidRequest},
		{"POST", "/v1/commands/x/expect", strings.NewReader(`{"patterns":["` + strings.Repeat("a{1000}", 100) + `"]}`), proto.CodeTooLarge},
		{"POST", "/v1/exec", strings.NewReader(`{"argv":["true"` + strings.Repeat(`,""`, maxValues+1) + `]}`), proto.CodeTooLarge},
		{"GET", "/v1/commands/x", nil, proto.CodeCommandNotFound},
		{"GET", "/v1/commands/x?wiat_ms=1", nil, proto.CodeInvalidRequest},
		{"GET", "/v1/exec/stream", nil, proto.CodeInvalidRequest},
		{"GET", "/v1/exec", nil, proto.CodeRouteNotFound},
		{"GET", "/v1/" + strings.Repeat("x", maxHeader), nil, proto.CodeInvalidRequest},
	} {
		if status, reply, _ := a.send(t, c.method, c.path, c.body); status != c.want.Status() || !strings.Contains(reply, `"code":"`+string(c.want)) {
			t.Errorf("%s %.40s gave %d %.200s, want %s", c.method, c.path, status, reply, c.want)
		}
	}
}

func TestOwnDescendantsMayNotCall(t *testing.T) {
	if socket := os.Getenv("CALL_SOCKET"); socket != "" {
		_, err := must(client.NewAgent("unix://" + socket))(t).Health(t.Context())
		fmt.Println(proto.ErrorOf(err).Code)
		return
	}
	a := startAgent(t, "", nil)
	argv := []string{must(os.Executable())(t), "-test.run=" + t.Name()}
	result := must(a.Exec(t.Context(), proto.ExecRequest{Argv: argv, Env: map[string]string{"CALL_SOCKET": a.socket}}))(t)
	if !strings.HasPrefix(result.Stdout, "forbidden\n") {
		t.Errorf("got %+v", result)
	}
}
