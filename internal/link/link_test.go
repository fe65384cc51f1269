package link

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func anyone(Peer) bool { return true }

// startAgent greets each connection with its name, and then echoes.
func startAgent(t *testing.T, path, name string) net.Listener {
	listener := Listen(path, func(string) {})
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, io.MultiReader(strings.NewReader(name), conn))
			}()
		}
	}()
	return listener
}

func serve(t *testing.T, path string, admit func(Peer) bool) *Host {
	t.Helper()
	host, err := Serve(path, admit)
	if err != nil {
		t.Fatal(err)
	}
	return host
}

func dial(t *testing.T, host *Host) *net.UnixConn {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	conn, err := host.Dial(ctx)
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		t.Fatal(err)
	}
	return unixConn
}

func exchange(conn *net.UnixConn, text string) string {
	defer conn.Close()
	_, _ = io.WriteString(conn, text)
	_ = conn.CloseWrite()
	reply, _ := io.ReadAll(conn)
	return string(reply)
}

func TestConnectionsAreApart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "link.sock")
	startAgent(t, path, "agent:") // before there is anything to dial
	host := serve(t, path, anyone)
	defer host.Close()
	var callers sync.WaitGroup
	for i := range 50 {
		conn, text := dial(t, host), strings.Repeat("x", i)
		callers.Go(func() {
			if got := exchange(conn, text); got != "agent:"+text {
				t.Errorf("sent %q, got %q", text, got)
			}
		})
	}
	callers.Wait()
}

func TestAgentOutlivesItsHost(t *testing.T) {
	path := filepath.Join(t.TempDir(), "link.sock")
	startAgent(t, path, "agent:")
	first := serve(t, path, anyone)
	open := dial(t, first)
	_ = first.Close()
	second := serve(t, path, anyone)
	defer second.Close()
	if old, fresh := exchange(open, "old"), exchange(dial(t, second), "new"); old != "agent:old" || fresh != "agent:new" {
		t.Errorf("got %q and %q", old, fresh)
	}
}

func TestFirstAgentKeepsTheLink(t *testing.T) {
	path := filepath.Join(t.TempDir(), "link.sock")
	callers := make(chan int, 1000)
	host := serve(t, path, func(peer Peer) bool { callers <- peer.PID; return true })
	defer host.Close()
	first := startAgent(t, path, "first")
	exchange(dial(t, host), "")
	startAgent(t, path, "second")
	for range 3 { // the first agent, then the second and its retry
		if pid := <-callers; pid != os.Getpid() {
			t.Fatalf("the caller is %d, want this process", pid)
		}
	}
	if got := exchange(dial(t, host), ""); got != "first" {
		t.Errorf("%q answered while the first was linked", got)
	}
	_ = first.Close()
	for deadline := time.Now().Add(time.Minute); exchange(dial(t, host), "") != "second"; {
		if time.Now().After(deadline) {
			t.Fatal("the second never got the link")
		}
	}
}

func TestOnlyInitIsAdmitted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "link.sock")
	host := serve(t, path, func(peer Peer) bool { return MayBeInit(peer.PID) })
	defer host.Close()
	caller, err := net.Dial(network, path)
	if err != nil {
		t.Fatal(err)
	}
	defer caller.Close()
	_ = caller.SetDeadline(time.Now().Add(time.Minute))
	if _, err := caller.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || host.Linked() {
		t.Errorf("an ordinary process was not turned away: %v", err)
	}
	if !MayBeInit(1) || !MayBeInit(0) {
		t.Error("init, or a hidden process, was refused")
	}
}

func TestLongPath(t *testing.T) {
	short := t.TempDir()
	long := filepath.Join(short, strings.Repeat("d", 200))
	if err := errors.Join(os.Mkdir(long, 0o700), os.Symlink(long, filepath.Join(short, "mount"))); err != nil {
		t.Fatal(err)
	}
	host := serve(t, filepath.Join(long, "link.sock"), anyone)
	defer host.Close()
	startAgent(t, filepath.Join(short, "mount", "link.sock"), "agent")
	if got := exchange(dial(t, host), ""); got != "agent" {
		t.Errorf("got %q", got)
	}
}
