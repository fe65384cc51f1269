package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// createByCLI makes a sandbox with no network, as a user would.
func createByCLI(t *testing.T, sup *harness.Supervisor, image harness.Image, flags ...string) *harness.Sandbox {
	t.Helper()
	box := sup.Sandbox(t, harness.Name("box"))
	sup.CLI(t, append([]string{"create", box.Name(), "--image", sup.Image(t, image), "--network", "none"}, flags...)...).OK(t)
	return box
}

func wantPrinted(t *testing.T, box *harness.Sandbox, script, want string) {
	t.Helper()
	if got := box.Sh(t, script); got != want {
		t.Errorf("%s printed %q, want %q", script, got, want)
	}
}

func loseStore(t *testing.T, sup *harness.Supervisor, meanwhile func()) {
	t.Helper()
	sup.Stop(t)
	harness.Check(t, os.RemoveAll(sup.StateDir))
	meanwhile()
	sup.Start(t)
}

func TestImageWorkspaceIsKeptWhereTheImageWorks(t *testing.T) {
	t.Parallel()
	const patch, patched = "echo '# patched' >> stats.py; rm test_stats.py", " M stats.py\n D test_stats.py\n"
	sup := harness.StartSupervisor(t, harness.Options{Config: "[defaults]\nworkspace = \"workdir\"\n"})

	for _, storage := range []string{"persistent", "ephemeral"} {
		t.Run(storage, func(t *testing.T) {
			box := createByCLI(t, sup, harness.SWEBench, "--storage", storage)
			if status := sup.CLI(t, "status", box.Name()).OK(t); box.Info(t).Spec.Workspace != "/testbed" || !strings.Contains(status, "/testbed") {
				t.Errorf("the status does not give the path:\n%s", status)
			}
			wantPrinted(t, box, "pwd; git status --short; test ! -e /workspace", "/testbed\n")
			box.Sh(t, patch)

			backup := filepath.Join(harness.Dir(t), "backup.tar")
			sup.CLI(t, "backup", box.Name(), backup).OK(t)
			box.Sh(t, "git checkout --quiet stats.py")
			sup.CLI(t, "restore", box.Name(), backup, "--yes").OK(t)
			wantPrinted(t, box, "git status --short", patched)

			sup.CLI(t, "rebuild", box.Name(), "--yes").OK(t)
			wantPrinted(t, box, "git status --short", patched)

			// The path stays, though the next image has another WORKDIR.
			sup.CLI(t, "rebuild", box.Name(), "--image", sup.Image(t, harness.Busybox), "--yes").OK(t)
			wantPrinted(t, box, "tail -n 1 /testbed/stats.py", "# patched\n")
		})
	}

	t.Run("disk limit", func(t *testing.T) {
		box := createByCLI(t, sup, harness.SWEBench, "--disk", "64m")
		box.Sh(t, "dd if=/dev/zero of=/testbed/data bs=1M count=20")
		box.Await(t, "a measure of the disk", func(b *proto.Sandbox) bool {
			return b.Resources.DiskEnforcement == proto.DiskQuota || b.Resources.DiskUsed >= 20<<20
		})
	})

	t.Run("adoption", func(t *testing.T) {
		box := createByCLI(t, sup, harness.SWEBench)
		box.Sh(t, patch)
		container := box.Container(t)
		loseStore(t, sup, func() {})
		box.AwaitState(t, proto.StateRunning)
		sup.CLI(t, "rebuild", box.Name(), "--yes").OK(t)
		wantPrinted(t, box, "git status --short", patched)

		loseStore(t, sup, func() { sup.Docker(t, "rm", "--force", container) })
		box.Await(t, "its adoption from the volume", func(b *proto.Sandbox) bool { return b.Spec.Workspace == "/testbed" })
		sup.CLI(t, "rebuild", box.Name(), "--yes").OK(t)
		wantPrinted(t, box, "git status --short", patched)
	})
}

func TestImageWorkspaceOwner(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)

	t.Run("stays with the image's files", func(t *testing.T) {
		box := createByCLI(t, sup, harness.Debian.With(harness.Variant{Run: "git init --quiet /workspace"}), "--user", "nobody")
		if result := box.Do(t, proto.ExecRequest{User: "root", Argv: []string{"git", "status"}}); result.ExitStatus() != 0 {
			t.Errorf("git status as root: %s", result.Stderr)
		}
	})
	t.Run("is the image's, with its modes", func(t *testing.T) {
		image := harness.Busybox.With(harness.Variant{Run: "mkdir -p /srv/task; touch /srv/task/f; chown 7:8 /srv/task/f; chmod 640 /srv/task/f; chmod 751 /srv/task; ln -s srv /data"})
		box := createByCLI(t, sup, image, "--workspace", "/data/task/", "--user", "1000")
		wantPrinted(t, box, "pwd; stat -c '%u:%g %a' . f", "/srv/task\n0:0 751\n7:8 640\n")
	})
	t.Run("is the user when it is empty", func(t *testing.T) {
		box := createByCLI(t, sup, harness.Busybox, "--workspace", "/srv/new", "--user", "1000", "--tmpfs", "/srv/new/build/cache:1m")
		wantPrinted(t, box, "pwd; touch f; stat -c %u .", "/srv/new\n1000\n")
	})
}

func TestImageWorkspaceRefusals(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	image := sup.Image(t, harness.Busybox.With(harness.Variant{WorkingDir: "/etc", Run: "ln -s /etc /settings; ln -s .. /tmp/up; touch /file"}))
	for workspace, says := range map[string]string{
		"/":             "the whole file system",
		"/usr/":         "a system directory",
		"testbed":       `cannot use "testbed"`,
		"workdir":       "WORKDIR, /etc, as the workspace: it is a system directory",
		"/settings":     "leads to /etc in the image",
		"/settings/new": "leads to /etc/new in the image",
		"/tmp/up":       "the whole file system",
		"/file/below":   "/file is a file",
	} {
		name := harness.Name("box")
		_, err := sup.Client.Create(harness.Context(t), proto.Spec{Name: name, Image: image, Network: proto.NetworkNone, Workspace: workspace})
		if !errors.Is(err, proto.CodeInvalidRequest) || !strings.Contains(err.Error(), says) || !strings.Contains(proto.ErrorOf(err).Hint, "--workspace") {
			t.Errorf("%s: want a refusal with %q and a hint, got %+v", workspace, says, proto.ErrorOf(err))
		}
		if left := sup.Docker(t, "ps", "-aq", "--filter", "name="+name) + sup.Docker(t, "volume", "ls", "-q", "--filter", "name="+name); left != "" {
			t.Errorf("%s left behind: %s", workspace, left)
		}
	}
}

func TestImageCommand(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)

	t.Run("is named when it is skipped", func(t *testing.T) {
		box := createByCLI(t, sup, harness.TerminalBench)
		box.Sh(t, "test ! -e /tmp/ready")
		want := []string{"/usr/local/bin/start-service", "sleep", "infinity"}
		status := sup.CLI(t, "status", box.Name()).OK(t)
		if !slices.Equal(box.Info(t).NotRun, want) || !strings.Contains(status, strings.Join(want, " ")) || !strings.Contains(status, "--image-command") {
			t.Errorf("the status does not say what was not run:\n%s", status)
		}
	})

	t.Run("runs with its health check", func(t *testing.T) {
		box := createByCLI(t, sup, harness.TerminalBench, "--image-command", "--workspace", "workdir")
		for range 2 {
			wantPrinted(t, box, "until curl --silent 127.0.0.1:8000/task.txt; do sleep 0.1; done; stat -c %U /tmp/ready /app", "Count the words of this file.\ndev\ndev\n")
			if status := box.Info(t); status.Main.Text != "/usr/local/bin/start-service sleep infinity" || status.NotRun != nil {
				t.Errorf("it runs %q, and not %q", status.Main.Text, status.NotRun)
			}
			sup.CLI(t, "rebuild", box.Name(), "--yes").OK(t)
		}
		box.Sh(t, "rm task.txt")
		box.Await(t, "the image's check to fail", func(b *proto.Sandbox) bool {
			return b.StateReason != nil && b.StateReason.Code == proto.ReasonCheckFailed
		})
	})

	t.Run("takes a command and a check in place of the image's", func(t *testing.T) {
		box := createByCLI(t, sup, harness.TerminalBench, "--image-command", "--health-cmd", "touch /tmp/checked", "--", "sleep", "600")
		box.Sh(t, "until [ -e /tmp/checked ]; do sleep 0.1; done")
		if got := box.Info(t).Main.Text; got != "/usr/local/bin/start-service sleep 600" {
			t.Errorf("it runs %q", got)
		}
	})
}

func TestImageSurroundings(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := createByCLI(t, sup, harness.SWEBench, "--user", "dev", "--shm", "100m", "--cpus", "0.9", "--cpu-env", "--env", "MAX_JOBS=7")
	const shmSize = "df --block-size=1M --output=size /dev/shm | tail -n 1 | tr -dc 0-9"

	t.Run("the hostname is loopback", func(t *testing.T) {
		wantPrinted(t, box, `getent hosts "$(hostname)" | cut -d ' ' -f 1; python3 -c 'import socket; print(socket.gethostbyname(socket.gethostname()))'`, "127.0.0.1\n127.0.0.1\n")
	})
	t.Run("tools know the CPU limit", func(t *testing.T) {
		wantPrinted(t, box, "nproc; echo $PYTEST_XDIST_AUTO_NUM_WORKERS $MAX_JOBS", "1\n1 7\n")
	})
	t.Run("a commit says what it lacks", func(t *testing.T) {
		box.Sh(t, "touch /workspace/w")
		out := sup.CLI(t, "commit", box.Name(), "localhost/"+harness.Name("commit"))
		if out.OK(t); !strings.Contains(out.Stderr, "lacks what was written to /workspace") {
			t.Errorf("no warning: %s", out)
		}
	})
	t.Run("shared memory has its size", func(t *testing.T) {
		wantPrinted(t, box, shmSize, "100")
		sup.CLI(t, "rebuild", box.Name(), "--shm", "200m", "--yes").OK(t)
		wantPrinted(t, box, shmSize, "200")
	})
}
