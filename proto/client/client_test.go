package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// These tests cover replies that no healthy server gives. The e2e scenarios cover the rest.

func agentServing(t *testing.T, handler http.HandlerFunc) *Agent {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	agent, err := NewAgent(server.URL, WithReplyLimit(1<<16))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(agent.Close)
	return agent
}

func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"unix:///run/b.sock": "unix:///run/b.sock", "/run/b.sock": "unix:///run/b.sock", "tcp://h:1\r\n": "tcp://h:1",
		"localhost:7070": "tcp://localhost:7070", "http://[::1]:80/": "tcp://[::1]:80", "https://h": "https://h:443",
		"": "", "unix://": "", "tcp://h": "", "ssh://h:22": "", "http://h:1/v1": "",
	} {
		c, err := New(address)
		if want == "" && !errors.Is(err, proto.CodeInvalidRequest) || want != "" && (err != nil || c.Address() != want) {
			t.Errorf("New(%q) = %v, %v; want %q", address, c, err, want)
		}
	}
}

func TestAbsentSupervisorNamesTheNextStep(t *testing.T) {
	c, err := New(filepath.Join(t.TempDir(), "none.sock"))
	if err != nil {
		t.Fatal(err)
	}
	_, plain := c.Health(t.Context())
	_, streamed := c.Sandbox("box").Stream(t.Context(), proto.ExecRequest{})
	for _, err := range []error{plain, streamed} {
		if e := proto.ErrorOf(err); e.Code != proto.CodeUnreachable || !strings.HasSuffix(e.Message, "none.sock: no such file or directory") || !strings.Contains(e.Hint, "bulkhead-supervisor") {
			t.Errorf("got %+v", e)
		}
	}
	if _, err := c.Sandbox("..").Delete(t.Context()); !errors.Is(err, proto.CodeInvalidRequest) {
		t.Errorf("a name that leaves its path gave %v", err)
	}
}

func TestBadRepliesAreBounded(t *testing.T) {
	endless := func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, strings.Repeat("[", 4096))
		}
	}
	for name, handler := range map[string]http.HandlerFunc{
		"endless":     endless,
		"not JSON":    func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "<html>") },
		"plain error": http.NotFound,
		"redirect":    http.RedirectHandler("/elsewhere", http.StatusFound).ServeHTTP,
	} {
		agent := agentServing(t, handler)
		if _, err := agent.Health(t.Context()); !errors.Is(err, proto.CodeBadAgentReply) {
			t.Errorf("%s reply: got %v", name, err)
		}
		var last error
		for _, err := range agent.Journal(t.Context(), proto.JournalQuery{}) {
			last = err
		}
		if !errors.Is(last, proto.CodeBadAgentReply) {
			t.Errorf("%s lines: got %v", name, last)
		}
	}
}

func TestAReplyThatBreaksOffIsAnError(t *testing.T) {
	agent := agentServing(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "{\"seq\":1}\n\n{\"seq\":")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	var got []string
	for record, err := range agent.Journal(t.Context(), proto.JournalQuery{}) {
		got = append(got, fmt.Sprint(record.Seq, errors.Is(err, proto.CodeUnreachable)))
	}
	if fmt.Sprint(got) != "[1 false 0 true]" {
		t.Errorf("got %v", got)
	}
}

func TestAFailingSourceIsNotBlamedOnTheServer(t *testing.T) {
	agent := agentServing(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	cause := errors.New("bad sector")
	_, err := agent.WriteFile(t.Context(), proto.FileQuery{Path: "f"}, io.MultiReader(strings.NewReader("half"), iotest.ErrReader(cause)))
	if !errors.Is(err, cause) || errors.Is(err, proto.CodeUnreachable) {
		t.Errorf("got %v", err)
	}
}

func TestAStreamWithNoResultIsAnError(t *testing.T) {
	agent := agentServing(t, func(w http.ResponseWriter, r *http.Request) {
		ws, err := (&websocket.Upgrader{}).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer ws.Close()
		_ = ws.WriteJSON(proto.Control{Type: "from_the_future"})
		_ = ws.WriteJSON(proto.Control{Type: proto.ControlStarted, Started: &proto.Command{ID: "c"}})
		_ = ws.WriteMessage(websocket.BinaryMessage, []byte("\x01so far"))
		_ = ws.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""))
	})
	stream, err := agent.Attach(t.Context(), "c", proto.AttachQuery{})
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	var out strings.Builder
	if result, err := stream.Copy(&out, nil); result != nil || !errors.Is(err, proto.CodeUnreachable) || out.String() != "so far" {
		t.Errorf("got %v, %v and %q", result, err, out.String())
	}
}

func TestCancellingEndsAStalledHandshake(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	agent := agentServing(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	if _, err := agent.Stream(ctx, proto.ExecRequest{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestTextThatJSONWouldChangeIsRefused(t *testing.T) {
	agent := agentServing(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") })
	const latin1 = "caf\xe9"
	for _, req := range []proto.ExecRequest{{Argv: []string{"rm", latin1}}, {Script: latin1}, {Stdin: latin1}, {Env: map[string]string{"A": latin1}}} {
		if _, err := agent.Exec(t.Context(), req); !errors.Is(err, proto.CodeInvalidRequest) {
			t.Errorf("%+v gave %v", req, err)
		}
	}
	if _, err := agent.Exec(t.Context(), proto.ExecRequest{Script: "café \ufffd"}); err != nil {
		t.Errorf("UTF-8 gave %v", err)
	}
}
