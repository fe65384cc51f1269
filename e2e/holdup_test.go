package e2e

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// These scenarios need no clock: their clients never continue, and the supervisor is set to wait for them longer than a test does.
func TestNoClientHoldsUpASandbox(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{Config: "[lifecycle]\npending_deadline = \"1h\""})
	for name, stall := range map[string]func(*testing.T, *harness.Sandbox){
		"a backup": func(t *testing.T, box *harness.Sandbox) {
			archive := harness.Must(box.Backup(t.Context()))(t)
			t.Cleanup(func() {
				if _, err := io.Copy(io.Discard, archive); err == nil {
					t.Error("a backup that was cut off seems whole")
				}
				_ = archive.Close()
			})
		},
		"a restore": func(t *testing.T, box *harness.Sandbox) {
			archive := harness.Must(box.Backup(harness.Context(t)))(t)
			defer archive.Close()
			stallUpload(t, archive, func(body io.Reader) { _ = box.Restore(t.Context(), body) })
		},
		"a write": func(t *testing.T, box *harness.Sandbox) {
			stallUpload(t, strings.NewReader(strings.Repeat("x", 8<<20)), func(body io.Reader) {
				_, _ = box.WriteFile(t.Context(), proto.FileQuery{Path: "/workspace/upload"}, body)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			box := markedBox(t, sup, proto.Spec{})
			box.Sh(t, "head -c 32000000 /dev/urandom > more-than-any-buffer")

			stall(t, box)
			harness.Check(t, syscall.Kill(sup.Inspect(t, box.Container(t)).State.Pid, syscall.SIGKILL))
			awaitRestarts(t, box, 1)
			expectMarker(t, box)

			stall(t, box)
			harness.Must(box.Stop(harness.Context(t)))(t)
			harness.Must(box.Start(harness.Context(t)))(t)

			stall(t, box)
			harness.Must(box.Delete(harness.Context(t)))(t)
		})
	}
}

// stallUpload returns once send has taken the first part of content. It gets no more before the test ends.
func stallUpload(t *testing.T, content io.Reader, send func(body io.Reader)) {
	body, feed := io.Pipe()
	go func() {
		send(body)
		_ = body.Close()
	}()
	t.Cleanup(func() { _ = feed.CloseWithError(io.ErrUnexpectedEOF) })
	harness.Must(io.CopyN(feed, content, 4<<20))(t)
}

func TestStopAndRemoveWorkOnAFullStateDisk(t *testing.T) {
	t.Parallel()
	host := harness.StartHost(t)
	sup := harness.NewSupervisor(t, harness.Options{Host: host})
	host.Sh(t, fmt.Sprintf("mkdir -p %[1]s && mount -t tmpfs -o size=48m tmpfs %[1]s", sup.StateDir))
	sup.Start(t)
	stopped, removed := markedBox(t, sup, proto.Spec{}), markedBox(t, sup, proto.Spec{})
	container := removed.Container(t)

	// Whatever fills a disk also takes the space that the store had held in reserve.
	host.Sh(t, fmt.Sprintf("cd %s; rm -f reserve; cat /dev/zero > ballast 2>/dev/null || true", sup.StateDir))
	if out := sup.CLI(t, "stop", stopped.Name()); out.Code != 0 || !strings.Contains(out.Stderr, "not recorded yet") {
		t.Errorf("the stop gave %s", out)
	}
	sup.CLI(t, "rm", "--yes", removed.Name()).OK(t)
	expectStates := func() {
		t.Helper()
		if a, b := stopped.Info(t).State, removed.Info(t).State; a != proto.StateStopped || b != proto.StateDeleted || host.TryDocker(t, "inspect", container).Code == 0 {
			t.Fatalf("they are %s and %s, or a container is left", a, b)
		}
	}
	expectStates()

	// The name is free once the delete has been recorded, and a second stop records the first.
	host.Sh(t, "rm "+sup.StateDir+"/ballast")
	harness.Eventually(t, "the record of the delete", func() error {
		if out := sup.CLI(t, "create", removed.Name(), "--image", "no-such-image", "--pull", "never"); !strings.Contains(out.Stderr, "no-such-image") {
			return errors.New(out.String())
		}
		return nil
	})
	harness.Must(stopped.Stop(harness.Context(t)))(t)
	sup.Restart(t)
	expectStates()
}
