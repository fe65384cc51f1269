package drivertest

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// waitLimit bounds each wait. It is sized for a cluster on a loaded machine.
const waitLimit = 2 * time.Minute

type suite struct {
	driver.Driver
	Setup

	mu sync.Mutex
	// changed holds the names that Watch has told of since they were last awaited.
	changed map[string]bool
}

func (s *suite) noteChange(sandbox string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed[sandbox] = true
}

func (s *suite) takeChange(sandbox string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.changed, sandbox)
	return s.changed[sandbox]
}

func (s *suite) awaitChange(t *testing.T, sandbox string) {
	t.Helper()
	eventually(t, func() error {
		if !s.takeChange(sandbox) {
			return fmt.Errorf("the watch has not told of %q", sandbox)
		}
		return nil
	})
}

// settings describe a fresh sandbox, which is removed when the test ends.
func (s *suite) settings(t *testing.T, storage proto.Storage) driver.Settings {
	name := ident.New("box")[:12]
	t.Cleanup(func() {
		ctx := context.Background()
		seen := must(s.Observe(ctx, name))(t)
		for _, c := range append([]*driver.Container{seen.Primary}, seen.Backups...) {
			if c != nil {
				check(t, s.Remove(ctx, c.Ref))
			}
		}
		check(t, s.RemoveVolume(ctx, name))
	})
	return driver.Settings{ID: ident.New("sb"), RunID: ident.New("run"), Operation: ident.New("op"), CreatedAt: time.Unix(1_700_000_000, 0).UTC(), Spec: proto.Spec{
		Name: name, Image: s.Image, Storage: storage, Network: proto.NetworkNone, Pull: proto.PullNever, Recover: proto.RecoverAuto,
		Limits: proto.Limits{Memory: 128 << 20, CPUs: 0.5}, Env: map[string]string{"KEY": "value"}, Labels: map[string]string{"team": "a"},
	}}
}

func (s *suite) primary(t *testing.T, sandbox string) *driver.Container {
	t.Helper()
	c := must(s.Observe(t.Context(), sandbox))(t).Primary
	if c == nil {
		t.Fatalf("%s has no primary container", sandbox)
	}
	return c
}

func (s *suite) awaitState(t *testing.T, sandbox string, state driver.State) (c *driver.Container) {
	t.Helper()
	eventually(t, func() error {
		if c = s.primary(t, sandbox); c.State != state {
			return fmt.Errorf("it is %s (%s), not %s", c.State, c.Waiting.Message, state)
		}
		return nil
	})
	return c
}

// start returns a client once the container's agent answers.
func (s *suite) start(t *testing.T, ref driver.Ref) *client.Agent {
	t.Helper()
	check(t, s.Start(t.Context(), ref))
	if state := s.primary(t, ref.Sandbox).State; state != driver.Running && state != driver.Pending {
		t.Fatalf("it is %s after a start", state)
	}
	token := s.awaitState(t, ref.Sandbox, driver.Running).Token
	agent := must(client.NewAgent("tcp://agent:80", client.WithToken(token),
		client.WithDialer(func(ctx context.Context) (net.Conn, error) { return s.Dial(ctx, ref) })))(t)
	t.Cleanup(agent.Close)
	eventually(t, func() error {
		_, err := agent.Health(t.Context())
		return err
	})
	return agent
}

// running makes a sandbox, and starts it.
func (s *suite) running(t *testing.T, storage proto.Storage) (driver.Ref, *client.Agent) {
	t.Helper()
	ref := must(s.Create(t.Context(), s.settings(t, storage)))(t)
	return ref, s.start(t, ref)
}

// sh returns the stdout of a script, which must keep to what the fake agent knows of sh.
func sh(t *testing.T, agent *client.Agent, script string) string {
	t.Helper()
	return must(agent.Exec(t.Context(), proto.ExecRequest{Script: script}))(t).Stdout
}

// archiveOf returns a tar archive of one file.
func archiveOf(t *testing.T, name, content string) io.Reader {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	check(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
	must(io.WriteString(w, content))(t)
	check(t, w.Close())
	return &archive
}

// entriesOf returns the content of each entry of an archive, which it closes.
func entriesOf(t *testing.T, archive io.ReadCloser) map[string]string {
	t.Helper()
	defer archive.Close()
	entries := map[string]string{}
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		check(t, err)
		if header.Typeflag == tar.TypeDir {
			header.Name = strings.TrimSuffix(header.Name, "/") + "/" // Podman leaves the slash out.
		}
		entries[header.Name] = string(must(io.ReadAll(r))(t))
	}
}

func eventually(t *testing.T, done func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if err := done(); err == nil {
			return
		} else if time.Since(began) > waitLimit {
			t.Fatalf("gave up waiting: %v", err)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func errorOf[T any](_ T, err error) error { return err }

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got the error %v, want %v", what, got, want)
	}
}
