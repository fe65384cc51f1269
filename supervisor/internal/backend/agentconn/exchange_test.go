package agentconn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A testAgent is an Agent whose other end is a handler on a real TCP socket.
type testAgent struct {
	*Agent
	server *httptest.Server
	dials  atomic.Int64
}

func serve(t *testing.T, handler http.HandlerFunc) *testAgent {
	a := &testAgent{server: httptest.NewServer(handler)}
	a.Agent = New(t.Context(), Target{Dial: func(ctx context.Context) (net.Conn, error) {
		a.dials.Add(1)
		return new(net.Dialer).DialContext(ctx, "tcp", a.server.Listener.Addr().String())
	}})
	t.Cleanup(func() {
		a.Close(nil)
		a.server.CloseClientConnections()
		a.server.Close()
	})
	return a
}

func (a *testAgent) call(ctx context.Context, req Request) (string, error) {
	reply, err := unlimited.Open(ctx, a.Agent, req)
	if err != nil {
		return "", err
	}
	defer reply.Close()
	text, err := io.ReadAll(reply)
	return string(text), err
}

func (a *testAgent) want(t *testing.T, req Request, want string) {
	t.Helper()
	if got, err := a.call(t.Context(), req); got != want || err != nil {
		t.Fatalf("%s gave %q, %v, want %q", req.Route.Name, got, err, want)
	}
}

func countBody(w http.ResponseWriter, r *http.Request) {
	n, err := io.Copy(io.Discard, r.Body)
	_, _ = fmt.Fprint(w, n, " ", err)
}

func wantBroken(t *testing.T, err error, unsent bool) {
	t.Helper()
	if broken, is := errors.AsType[*BrokenError](err); !is || broken.Unsent != unsent {
		t.Fatalf("got %#v, want a broken connection with Unsent %t", err, unsent)
	}
}

var (
	probe   = Request{Route: proto.RouteHealth}
	command = Request{Route: proto.RouteExec, JSON: 1}
)

func TestEachKindOfBodyArrivesWhole(t *testing.T) {
	a := serve(t, countBody)
	a.want(t, probe, "0 <nil>")
	a.want(t, command, "2 <nil>")
	if a.want(t, probe, "0 <nil>"); a.dials.Load() != 1 {
		t.Errorf("three calls in turn took %d connections", a.dials.Load())
	}
	large := strings.Repeat("x", 1_000_000)
	a.want(t, Request{Route: proto.RouteExec, JSON: large}, "1000003 <nil>")
	a.want(t, Request{Route: proto.RouteUpload, Upload: strings.NewReader(large)}, "1000000 <nil>")
	a.want(t, Request{Route: proto.RouteUpload, Upload: strings.NewReader("")}, "0 <nil>")
}

func TestCommandIsUnsentToAnAgentThatEndedWhileIdle(t *testing.T) {
	a := serve(t, countBody)
	a.want(t, probe, "0 <nil>")
	a.server.Close()
	_, _ = a.pool.idle[0].Conn.Read(make([]byte, 1)) // This waits for the end to arrive.
	_, err := a.call(t.Context(), command)
	wantBroken(t, err, true)
}

func TestOnlyACallThatChangesNothingIsSentTwice(t *testing.T) {
	var seen atomic.Int64
	a := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if seen.Add(1)%2 == 0 {
			panic(http.ErrAbortHandler)
		}
		countBody(w, r)
	})
	a.want(t, probe, "0 <nil>")
	a.want(t, probe, "0 <nil>")
	_, err := a.call(t.Context(), command)
	if wantBroken(t, err, false); seen.Load() != 4 {
		t.Errorf("the agent saw %d requests, want 4", seen.Load())
	}
}

func TestReplyThatWasLeftIsNotTakenForTheNext(t *testing.T) {
	a := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.WriteString(w, r.Method); r.Method == http.MethodGet {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	})
	reply, err := unlimited.Open(t.Context(), a.Agent, probe)
	if err != nil {
		t.Fatal(err)
	}
	_ = reply.Close()
	a.want(t, command, http.MethodPost)
}

func TestRefusalDoesNotWaitForAStalledUpload(t *testing.T) {
	a := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusInsufficientStorage)
		_, _ = w.Write(encode(proto.ErrorReply{Error: proto.CodeDiskFull.Errorf("no room")}))
	})
	stalled, source := io.Pipe()
	defer source.Close()
	if _, err := a.call(t.Context(), Request{Route: proto.RouteUpload, Upload: stalled}); !errors.Is(err, proto.CodeDiskFull) {
		t.Fatalf("got %v, want the agent's refusal", err)
	}
}

func TestUploadThatBreaksOffFailsAtBothEnds(t *testing.T) {
	received := make(chan error, 1)
	a := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.Copy(io.Discard, r.Body)
		received <- err
	})
	cause := proto.CodeInvalidRequest.Errorf("the caller left")
	_, err := a.call(t.Context(), Request{Route: proto.RouteUpload, Upload: io.MultiReader(strings.NewReader("part"), iotest.ErrReader(cause))})
	if !errors.Is(err, cause) {
		t.Errorf("got %v, want the source's error", err)
	}
	if <-received == nil {
		t.Error("the agent took a part for the whole")
	}
}

func TestCallEndsWithItsContext(t *testing.T) {
	cause := errors.New("the sandbox was paused")
	ctx, cancel := context.WithCancelCause(t.Context())
	a := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel(cause)
		<-r.Context().Done()
	})
	_, err := a.call(ctx, probe)
	if wantBroken(t, err, false); !errors.Is(err, cause) {
		t.Errorf("got %v, want the context's cause", err)
	}
	_, err = a.call(ctx, command)
	wantBroken(t, err, true)
}

func TestHeadersAreBounded(t *testing.T) {
	a := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Padding", strings.Repeat("x", maxHeaderBytes))
	})
	_, err := a.call(t.Context(), probe)
	wantBroken(t, err, false)
}
