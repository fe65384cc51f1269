package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

var treeSeed = flag.Int("tree-seed", 1, "the first seed of the random trees in TestRandomTreesSurvive")

func surveyOf(t *testing.T, box *harness.Sandbox, dir string) []string {
	t.Helper()
	result := box.Do(t, proto.ExecRequest{Argv: []string{"/trees", "survey", dir}, MaxOutput: 1 << 20})
	if result.ExitStatus() != 0 || result.Truncated {
		t.Fatalf("the survey gave %.2000v", result)
	}
	return strings.Split(result.Stdout, "\n")
}

func helpersOf(t *testing.T, sup *harness.Supervisor, box *harness.Sandbox) []string {
	t.Helper()
	return strings.Fields(sup.Docker(t, "ps", "--all", "--quiet", "--filter", "label=bulkhead.helper="+box.Name()))
}

func TestRandomTreesSurvive(t *testing.T) {
	t.Parallel()
	sup, trees := harness.Shared(t), filepath.Join(harness.Dir(t), "trees")
	build := exec.Command("go", "build", "-trimpath", "-o", trees, "./trees")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	harness.Run(t, build).OK(t)

	for i, c := range []struct {
		name string
		spec proto.Spec
	}{
		{"persistent", proto.Spec{}},
		{"ephemeral", proto.Spec{Storage: proto.StorageEphemeral, Workspace: "/srv/work"}},
		{"tmpfs", proto.Spec{Tmpfs: []proto.Tmpfs{{Path: proto.Workspace, Size: 64 << 20}}}},
	} {
		seed, dir, inMemory := *treeSeed+3*i, c.spec.WorkspacePath(), c.spec.Tmpfs != nil
		t.Run(fmt.Sprintf("%s seed %d", c.name, seed), func(t *testing.T) {
			t.Parallel()
			c.spec.Mounts = []proto.Mount{{Source: trees, Target: "/trees", ReadOnly: true}}
			box := sup.Create(t, harness.Busybox, c.spec)
			// The directory keeps its owner, since a restore gives that owner's files to it.
			grow := func(dir string, seed int) {
				box.Sh(t, fmt.Sprintf("mkdir -p %[1]s; /trees make %[1]s %[2]d && chown 0:0 %[1]s", dir, seed))
			}
			expect := func(after, dir string, want []string) {
				t.Helper()
				if diff := cmp.Diff(want, surveyOf(t, box, dir)); diff != "" {
					t.Fatalf("after %s, %s differs (-want +got):\n%.4000s", after, dir, diff)
				}
			}
			grow(dir, seed)
			grow("/opt/kept", seed+1)
			want, wantKept, backup := surveyOf(t, box, dir), surveyOf(t, box, "/opt/kept"), backupOf(t, box)
			if len(want) < 30 || len(backup) > 20<<20 {
				t.Fatalf("a tree of %d files gave a backup of %d bytes", len(want), len(backup))
			}

			harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{Keep: []string{"/opt/kept"}}))(t)
			expect("a rebuild", dir, want)
			expect("a rebuild", "/opt/kept", wantKept)

			grow(dir, seed+2)
			harness.Check(t, box.RestoreExact(harness.Context(t), strings.NewReader(backup)))
			expect("a restore", dir, want)
			if inMemory {
				return
			}

			harness.Must(box.Stop(harness.Context(t)))(t)
			if backupOf(t, box) != backup {
				t.Error("a backup of the stopped sandbox differs from that of the running one")
			}
			harness.Must(box.Start(harness.Context(t)))(t)
			grow(dir, seed+2)
			harness.Must(box.Stop(harness.Context(t)))(t)
			harness.Check(t, box.RestoreExact(harness.Context(t), strings.NewReader(backup)))
			harness.Must(box.Start(harness.Context(t)))(t)
			expect("a restore while it was stopped", dir, want)
			if left := helpersOf(t, sup, box); len(left) > 0 {
				t.Errorf("the helpers %v are left", left)
			}
		})
	}
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)

	t.Run("a link that leads outside, and a directory in the way", func(t *testing.T) {
		t.Parallel()
		source, target := sup.Create(t, harness.Busybox, proto.Spec{}), sup.Create(t, harness.Busybox, proto.Spec{})
		source.Sh(t, "echo 1 >a; echo 2 >z; echo file >data; ln -s ../usr/bin/python3 py")
		file := filepath.Join(harness.Dir(t), "box.tar")
		sup.CLI(t, "backup", source.Name(), file).OK(t)
		filesSame(t, filesHere(t, filepath.Dir(file), "tar -tf box.tar 2>&1 | xargs"), "./ ./a ./data ./py ./z\n")
		sup.CLI(t, "restore", target.Name(), file, "--yes").OK(t)
		filesSame(t, target.Sh(t, "cat a z; readlink py"), "1\n2\n../usr/bin/python3\n")

		target.Sh(t, "echo changed >a; rm data; mkdir data; echo results >data/r; touch extra")
		if out := sup.CLI(t, "restore", target.Name(), file, "--yes"); out.Code == 0 || !strings.Contains(out.Stderr, "/workspace/data") || !strings.Contains(out.Stderr, "--exact") {
			t.Errorf("a file over a directory gave %v", out)
		}
		filesSame(t, target.Sh(t, "cat a data/r; ls -A | xargs"), "changed\nresults\na data extra py z\n")
		sup.CLI(t, "restore", target.Name(), file, "--yes", "--exact").OK(t)
		filesSame(t, target.Sh(t, "cat a data; ls -A | xargs"), "1\nfile\na data py z\n")
	})

	t.Run("a restore that does not fit changes nothing", func(t *testing.T) {
		t.Parallel()
		box := sup.Create(t, harness.Busybox, proto.Spec{Tmpfs: []proto.Tmpfs{{Path: proto.Workspace, Size: 4 << 20}}})
		box.Sh(t, "echo old >a; head -c 3000000 /dev/urandom >big")
		backup := backupOf(t, box)
		box.Sh(t, "echo new >a")
		sessionRefused(t, box.Restore(harness.Context(t), strings.NewReader(backup)), proto.CodeDiskFull)
		filesSame(t, box.Sh(t, "cat a; ls -A | xargs"), "new\na big\n")
	})

	t.Run("mounts stay, and a volume of the image is included", func(t *testing.T) {
		t.Parallel()
		host := harness.Dir(t)
		image := "localhost/" + harness.Name("volume")
		made := strings.TrimSpace(sup.Docker(t, "create", "--label", "bulkhead.namespace="+sup.Namespace, sup.Image(t, harness.Busybox), "true"))
		sup.Docker(t, "commit", "--change", "VOLUME /workspace/cache", "--change", "WORKDIR /workspace", made, image)
		sup.Docker(t, "rm", made)
		box := sup.Create(t, harness.Busybox, proto.Spec{Image: image, Mounts: []proto.Mount{{Source: host, Target: "/workspace/in/host"}}})
		box.Sh(t, "mkdir cache/d; echo cached >cache/d/f")
		backup := backupOf(t, box)
		box.Sh(t, "rm -r cache/d; touch cache/extra in/extra in/host/theirs")
		harness.Check(t, box.RestoreExact(harness.Context(t), strings.NewReader(backup)))
		filesSame(t, box.Sh(t, "find . -mindepth 1 | sort | xargs; cat cache/d/f"), "./cache ./cache/d ./cache/d/f ./in ./in/host ./in/host/theirs\ncached\n")
	})

	t.Run("a sandbox that can start no process is saved", func(t *testing.T) {
		t.Parallel()
		box := markedBox(t, sup, proto.Spec{Storage: proto.StorageEphemeral})
		sup.Docker(t, "update", "--pids-limit", "1", box.Container(t))
		if backup := backupOf(t, box); !strings.Contains(backup, box.Name()) {
			t.Errorf("the backup is %q", backup)
		}
	})

	t.Run("a crash in a restore leaves no file of ours", func(t *testing.T) {
		t.Parallel()
		box := markedBox(t, sup, proto.Spec{})
		// This is what a power cut leaves of one restore that was unpacking, and of one that was moving files.
		box.Sh(t, `cut=.bulkhead-restore-AAAAAAAAAAAAAAAAAAA; mkdir -m 700 ${cut}A ${cut}B; mkdir ${cut}A/unpacking ${cut}B/merging
			echo half >${cut}A/unpacking/marker; echo whole >${cut}B/merging/moved`)
		sup.Docker(t, "kill", box.Container(t))
		box.Await(t, "running again", func(s *proto.Sandbox) bool { return s.Restarts == 1 && s.State == proto.StateRunning })
		filesSame(t, box.Sh(t, "ls -A | xargs; cat marker moved"), "marker moved\n"+box.Name()+"\nwhole\n")
	})

	t.Run("a stalled backup holds up nothing, and its helper goes", func(t *testing.T) {
		t.Parallel()
		sup := harness.StartSupervisor(t, harness.Options{})
		box := markedBox(t, sup, proto.Spec{})
		box.Sh(t, "yes | head -c 50000000 >more-than-any-buffer")
		stall := func() io.Reader {
			archive := harness.Must(box.Backup(harness.Context(t)))(t)
			t.Cleanup(func() { _ = archive.Close() })
			return archive
		}
		noHelper := func() error {
			left := helpersOf(t, sup, box)
			return agentWant(len(left) == 0, "there are %v", left)
		}
		archive := stall()
		if helper := sup.Inspect(t, helpersOf(t, sup, box)[0]).HostConfig; helper.Privileged || helper.NetworkMode != proto.NetworkNone {
			t.Errorf("the helper has %+v", helper)
		}
		sup.Docker(t, "kill", box.Container(t))
		box.Await(t, "running again", func(s *proto.Sandbox) bool { return s.Restarts == 1 && s.State == proto.StateRunning })
		if size := harness.Must(io.Copy(io.Discard, archive))(t); size < 50_000_000 {
			t.Errorf("the backup has %d bytes", size)
		}

		stall()
		sup.Kill()
		harness.Eventually(t, "no helper once the supervisor is dead", noHelper)
		sup.Start(t)

		archive = stall()
		harness.Must(box.Delete(harness.Context(t)))(t)
		harness.Check(t, noHelper())
		if _, err := io.Copy(io.Discard, archive); err == nil || len(volumesOf(t, sup, box.Name())) > 0 {
			t.Errorf("after the delete the backup gave %v, and the volumes are %v", err, volumesOf(t, sup, box.Name()))
		}
	})
}

// With another storage driver, a stopped container's own files are copied by the engine's archives.
// Those backups are also what the first release wrote.
func TestCopiesWithoutOverlay(t *testing.T) {
	t.Parallel()
	network, address, _ := strings.Cut(harness.SharedEngine(t).Raw.Address, "://")
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	t.Cleanup(transport.CloseIdleConnections)
	engine := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker" },
		Transport: transport, FlushInterval: -1,
		ModifyResponse: func(reply *http.Response) error {
			if !strings.HasSuffix(reply.Request.URL.Path, "/json") {
				return nil
			}
			body, err := io.ReadAll(reply.Body)
			err = errors.Join(err, reply.Body.Close())
			reply.Body = io.NopCloser(strings.NewReader(strings.NewReplacer(`"overlay2"`, `"otherone"`, `"overlay"`, `"another"`).Replace(string(body))))
			return err
		},
	})
	socket := filepath.Join(harness.Dir(t), "docker.sock")
	harness.Check(t, engine.Listener.Close())
	engine.Listener = harness.Must(net.Listen("unix", socket))(t)
	engine.Start()
	t.Cleanup(engine.Close)
	sup := harness.StartSupervisor(t, harness.Options{Env: []string{"DOCKER_HOST=unix://" + socket}})
	box := sup.Create(t, harness.Busybox, proto.Spec{Storage: proto.StorageEphemeral})
	box.Sh(t, "echo 1 >a; ln a hard; ln -s ../usr/bin/python3 py; mkfifo pipe; truncate -s 1M holes; touch data")
	const list, want = "stat -c '%n %F %h' *; readlink py", "a regular file 2\ndata regular empty file 1\nhard regular file 2\nholes regular file 1\npipe fifo 1\npy symbolic link 1\n../usr/bin/python3\n"
	save := func(wantWarning bool) string {
		archive := harness.Must(box.Backup(harness.Context(t)))(t)
		defer archive.Close()
		if warnings := client.BackupWarnings(archive); strings.Contains(fmt.Sprint(warnings), "may lack holes") != wantWarning {
			t.Errorf("the warnings are %q", warnings)
		}
		return string(harness.Must(io.ReadAll(archive))(t))
	}
	byAgent := save(false)
	harness.Must(box.Stop(harness.Context(t)))(t)
	byEngine := save(true)

	harness.Must(box.Start(harness.Context(t)))(t)
	box.Sh(t, "rm *")
	harness.Check(t, box.Restore(harness.Context(t), strings.NewReader(byEngine)))
	filesSame(t, box.Sh(t, list), want)

	box.Sh(t, "rm *; mkdir data")
	harness.Must(box.Stop(harness.Context(t)))(t)
	sessionRefused(t, box.RestoreExact(harness.Context(t), strings.NewReader(byAgent)), proto.CodeUnsupported)
	sessionRefused(t, box.Restore(harness.Context(t), strings.NewReader(byAgent)), proto.CodeIsDirectory)
	harness.Must(box.Start(harness.Context(t)))(t)
	box.Sh(t, "rmdir data && [ -z $(ls -A) ]")
	harness.Must(box.Stop(harness.Context(t)))(t)
	harness.Check(t, box.Restore(harness.Context(t), strings.NewReader(byAgent)))
	if op := harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{}))(t); !strings.Contains(fmt.Sprint(op.Warnings), "may lack holes") {
		t.Errorf("the rebuild's warnings are %q", op.Warnings)
	}
	filesSame(t, box.Sh(t, list), want)
}

func TestRebuildKeep(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.SWEBench, proto.Spec{})
	unsaved := func(keep ...string) proto.Unsaved {
		t.Helper()
		return *harness.Must(box.Unsaved(harness.Context(t), proto.UnsavedQuery{Keep: keep}))(t)
	}
	mentions := func(what, text string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			if !strings.Contains(text, part) {
				t.Errorf("%s lacks %q: %s", what, part, text)
			}
		}
	}
	if got := unsaved(); got.Dir != "" {
		t.Errorf("a new sandbox has %+v", got)
	}
	box.Sh(t, "echo '# patched' >>stats.py; rm test_stats.py; echo outside >/opt/other")
	if got := unsaved(); got.Dir != "/testbed" || got.Count != 1 || got.Examples[0] != "stats.py" || unsaved("/testbed/").Dir != "" {
		t.Errorf("after an edit it has %+v", got)
	}
	backup := sup.CLI(t, "backup", box.Name(), filepath.Join(harness.Dir(t), "box.tar"))
	mentions("the backup's warning", backup.Stderr, "stats.py", "--workspace")
	mentions("the confirmation", sup.CLI(t, "rebuild", box.Name()).Stderr, "stats.py", "--keep /testbed")

	t.Log("a wrong path is refused before anything is stopped")
	for path, code := range map[string]proto.Code{"/tesbed": proto.CodeFileNotFound, "/testbed/stats.py": proto.CodeNotDirectory, "testbed": proto.CodeInvalidRequest} {
		_, err := box.Rebuild(harness.Context(t), proto.RebuildRequest{Keep: []string{path}}, client.NoWait())
		sessionRefused(t, err, code)
	}

	const state, patched = "git status --short; ls /opt", " M stats.py\n D test_stats.py\nenv\n"
	broken := sup.Image(t, harness.Busybox.With(harness.Variant{Files: map[string]string{"/.bulkhead": ""}}))
	if _, err := box.Rebuild(harness.Context(t), proto.RebuildRequest{Image: broken, Keep: []string{"/testbed"}}); err == nil {
		t.Fatal("a rebuild that cannot start succeeded")
	}
	filesSame(t, box.Sh(t, state), patched+"other\n")

	sup.Docker(t, "kill", box.Container(t))
	if out := sup.CLI(t, "rebuild", box.Name(), "--keep", "/testbed", "--keep", "/workspace/x", "--yes"); out.Code != 0 || strings.Contains(out.Stderr, "--keep") {
		t.Errorf("the rebuild gave %v", out)
	}
	filesSame(t, box.Sh(t, state), patched)

	t.Log("a later rebuild without the flag says what it drops, in the reply that accepts it")
	op := harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{}, client.NoWait()))(t)
	mentions("the operation's warnings", fmt.Sprint(op.Warnings), "/testbed", "--keep /testbed")
	harness.Must(sup.Client.Operation(harness.Context(t), op.ID, harness.WaitLimit/2))(t)
	filesSame(t, box.Sh(t, state), "env\n")
	if copies, _ := filepath.Glob(filepath.Join(sup.StateDir, "workspaces", box.Info(t).ID+"*")); len(copies) > 0 {
		t.Errorf("the copies %v are left on the host", copies)
	}
}
