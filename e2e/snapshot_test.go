package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// prepareTask changes system files and the repository in each way that a snapshot must keep.
// Its times are whole seconds, since Podman rounds them as it fills a volume.
const prepareTask = `echo tuned > /etc/task.conf && chown 7:8 /etc/task.conf && chmod 640 /etc/task.conf && rm /usr/bin/jq
cd /testbed && rm test_stats.py && echo '# edit' >> stats.py
mkdir -p deep/empty && echo x > deep/tool && chown 1000:1000 deep/tool && chmod 4751 deep/tool && ln deep/tool hard
ln -s deep/tool soft && ln -s /absent dangling && mkfifo pipe && printf y > "$(printf 'odd \377\nname')"
truncate -s 3m holes && chown -h 5:6 soft && chmod 2750 deep && chmod 751 .
find . -newer .git/HEAD -exec touch -h -d '2002-03-04 05:06:07' {} +
touch -h -d '2001-02-03 04:05:06' deep/tool soft deep/empty deep /etc/task.conf`

// describeTask prints all that prepareTask changes.
const describeTask = `cd /testbed; find . /etc/task.conf -printf '%p %y %m %U:%G %l %Ts' \( -type f -printf ' %n %s' -o -true \) -printf '\n' | sort
find . -type f -print0 | sort -z | xargs -0 cat | cksum; cat /etc/task.conf; ls /usr/bin/jq 2>&1 || true`

func forkOf(t *testing.T, sup *harness.Supervisor, box *harness.Sandbox, req proto.ForkRequest) (forks []*harness.Sandbox) {
	t.Helper()
	for _, status := range harness.Must(box.Fork(harness.Context(t), req))(t) {
		forks = append(forks, sup.Sandbox(t, status.Name))
	}
	return forks
}

func createFrom(t *testing.T, sup *harness.Supervisor, snapshot string, flags ...string) *harness.Sandbox {
	t.Helper()
	box := sup.Sandbox(t, harness.Name("from"))
	sup.CLI(t, append([]string{"create", box.Name(), "--from", snapshot}, flags...)...).OK(t)
	return box
}

// imagesOf returns the ids of a supervisor's images, those with no name too.
func imagesOf(t *testing.T, sup *harness.Supervisor) []string {
	t.Helper()
	ids := strings.Fields(sup.Docker(t, "images", "--all", "--quiet", "--filter", "label=bulkhead.namespace="+sup.Namespace))
	slices.Sort(ids)
	return slices.Compact(ids)
}

func snapshotsOf(t *testing.T, sup *harness.Supervisor) []proto.Snapshot {
	t.Helper()
	return harness.JSON[[]proto.Snapshot](t, sup.CLI(t, "snapshot", "ls", "-o", "json"))
}

func expectError(t *testing.T, err error, code proto.Code, words string) {
	t.Helper()
	if !errors.Is(err, code) || !strings.Contains(err.Error(), words) || proto.ErrorOf(err).Hint == "" {
		t.Errorf("got %+v, want %s with %q and a hint", proto.ErrorOf(err), code, words)
	}
}

func removeAll(t *testing.T, boxes ...*harness.Sandbox) {
	t.Helper()
	for _, box := range boxes {
		harness.Must(box.Delete(harness.Context(t)))(t)
	}
}

func TestRolloutsStartFromOnePreparedState(t *testing.T) {
	t.Parallel()
	const secret = "hunter2-of-the-task"
	sup := harness.StartSupervisor(t, harness.Options{})
	task := sup.Create(t, harness.SWEBench, proto.Spec{
		Workspace: proto.WorkspaceWorkDir, Env: map[string]string{"KEY": secret}, Labels: map[string]string{"task": "median"},
		Limits: proto.Limits{Memory: 200 << 20}, Command: []string{"sh", "-c", "echo " + secret + " >/dev/null; echo ran >> /tmp/starts; sleep 1d"},
	})
	task.Sh(t, prepareTask+"\nsetfattr -n user.note -v kept stats.py; touch -d '2002-03-04 05:06:07.123456789' stats.py; until [ -s /tmp/starts ]; do sleep 0.05; done")
	prepared := task.Sh(t, describeTask)
	task.Do(t, proto.ExecRequest{Session: "s", Script: "mark=alive"})
	waiter := harness.Must(task.Detach(harness.Context(t), proto.ExecRequest{Script: "until [ -e /tmp/go ]; do sleep 0.05; done"}))(t)

	taken := harness.JSON[proto.Snapshot](t, sup.CLI(t, "snapshot", "create", task.Name(), "prepared", "-o", "json"))
	statuses := harness.JSON[[]proto.Sandbox](t, sup.CLI(t, "fork", task.Name(), "--count", "2", "--label", "group=1", "-o", "json"))
	if len(statuses) != 2 || taken.Size < 3<<20 || taken.Spec.Env["KEY"] != proto.Masked {
		t.Fatalf("the snapshot is %+v, and the forks are %+v", taken, statuses)
	}
	first, second := sup.Sandbox(t, statuses[0].Name), sup.Sandbox(t, statuses[1].Name)

	t.Run("the source goes on", func(t *testing.T) {
		task.Sh(t, "touch /tmp/go")
		filesSame(t, task.Do(t, proto.ExecRequest{Session: "s", Script: "printf $mark"}).Stdout, "alive")
		harness.Eventually(t, "the command's end", func() error {
			if c := harness.Must(task.Command(harness.Context(t), waiter.ID, proto.CommandQuery{}))(t); c.Result == nil || c.Result.ExitStatus() != 0 {
				return fmt.Errorf("it is %+v", c)
			}
			return nil
		})
		if status := task.Info(t); status.Restarts != 0 || status.Fault != proto.FaultNone {
			t.Errorf("it has %d restarts and the fault %s", status.Restarts, status.Fault)
		}
	})
	t.Run("no image holds a secret", func(t *testing.T) {
		images := imagesOf(t, sup)
		for _, id := range images {
			if text := sup.Docker(t, "inspect", id) + sup.Docker(t, "history", "--no-trunc", id); strings.Contains(text, secret) {
				t.Errorf("the image has the secret: %s", text)
			}
		}
		if len(images) != 2 {
			t.Errorf("the images are %v", images)
		}
	})
	t.Run("a fork is exact and whole", func(t *testing.T) {
		filesSame(t, first.Sh(t, describeTask), prepared)
		filesSame(t, first.Sh(t, "pwd; echo $KEY; getfattr --only-values -n user.note stats.py; date -r stats.py +' %N'; until [ $(wc -l </tmp/starts) = 2 ]; do sleep 0.05; done"),
			"/testbed\n"+secret+"\nkept 123456789\n")
		s := first.Info(t)
		if s.State != proto.StateRunning || s.Storage != proto.StorageEphemeral || s.Origin.SandboxID != task.Info(t).ID || s.Resources.Memory != 200<<20 ||
			s.Spec.Labels["task"] != "median" || s.Spec.Labels["group"] != "1" || len(volumesOf(t, sup, first.Name())) > 1 {
			t.Errorf("the fork is %+v", s)
		}
		first.Sh(t, "echo first > mine")
		second.Sh(t, "test ! -e mine")
	})
	t.Run("a copy in a volume is exact, and flags override", func(t *testing.T) {
		box := createFrom(t, sup, "prepared", "--storage", "persistent", "--memory", "150m", "--env", "MORE=1")
		filesSame(t, box.Sh(t, describeTask), prepared)
		filesSame(t, box.Sh(t, "echo $KEY $MORE"), secret+" 1\n")
		if s := box.Info(t); s.Storage != proto.StoragePersistent || s.Resources.Memory != 150<<20 || s.Origin.Snapshot != "prepared" {
			t.Errorf("it is %+v", s)
		}
		removeAll(t, box)
	})
	t.Run("a reset is exact", func(t *testing.T) {
		id := task.Info(t).ID
		for _, box := range []*harness.Sandbox{task, second} {
			box.Sh(t, "rm -r deep /etc/task.conf; echo new > new; touch /usr/bin/jq")
			sup.CLI(t, "reset", box.Name(), "prepared", "--yes").OK(t)
			filesSame(t, box.Sh(t, describeTask), prepared)
		}
		volumes := slices.DeleteFunc(volumesOf(t, sup, task.Name()), func(name string) bool { return !strings.Contains(name, ".workspace") })
		if s := task.Info(t); s.ID != id || s.Storage != proto.StoragePersistent || s.Origin.SnapshotID != taken.ID || len(volumes) != 1 {
			t.Errorf("it is %+v, with the volumes %v", s, volumes)
		}
		task.Sh(t, "echo after > after")
		harness.Must(task.Rebuild(harness.Context(t), proto.RebuildRequest{}))(t)
		filesSame(t, task.Sh(t, "cat after"), "after\n")
	})
	t.Run("a fork outlives its parent, a crash, an update and a rebuild", func(t *testing.T) {
		removeAll(t, task)
		sup.Docker(t, "kill", first.Container(t))
		first.Await(t, "a restart", func(s *proto.Sandbox) bool { return s.Restarts == 1 && s.State == proto.StateRunning })
		sup.CLI(t, "update", first.Name(), "--memory", "300m").OK(t)
		sup.CLI(t, "rebuild", first.Name(), "--yes").OK(t)
		filesSame(t, first.Sh(t, "cat mine /etc/task.conf; ls test_stats.py 2>/dev/null || true"), "first\ntuned\n")
		if listing := sup.Shell(t, "bulkhead backup "+first.Name()+" - | tar -t").OK(t); !strings.Contains(listing, "./mine") || !strings.Contains(listing, "./deep/tool") {
			t.Errorf("its backup holds %s", listing)
		}
		harness.Must(first.Stop(harness.Context(t)))(t)
		child := forkOf(t, sup, first, proto.ForkRequest{})[0]
		if s := child.Info(t); child.Sh(t, "cat mine") != "first\n" || s.Resources.Memory != 300<<20 || len(s.Name) != len(first.Name()) {
			t.Errorf("the fork of the stopped fork is %+v", s)
		}
		removeAll(t, first)
		child.Sh(t, "test -e deep/tool")
		removeAll(t, child)
	})
	t.Run("a removed snapshot goes with its last user", func(t *testing.T) {
		if list := snapshotsOf(t, sup); len(list) != 1 || list[0].Name != "prepared" || !slices.Equal(list[0].Users, []string{second.Name()}) {
			t.Fatalf("the snapshots are %+v", list)
		}
		sup.CLI(t, "snapshot", "rm", "prepared").OK(t)
		_, err := sup.Client.Create(harness.Context(t), proto.Spec{Name: "late", From: "prepared"})
		expectError(t, err, proto.CodeSnapshotNotFound, "prepared")
		sup.CLI(t, "rebuild", second.Name(), "--yes").OK(t)
		filesSame(t, second.Sh(t, "cat /etc/task.conf"), "tuned\n")
		removeAll(t, second)
		if list, images := snapshotsOf(t, sup), imagesOf(t, sup); len(list)+len(images) > 0 {
			t.Errorf("%+v and %v are left", list, images)
		}
	})
}

// The writer adds a line to the workspace, and then one to a system file, so at any instant the counts differ by at most one.
func TestSnapshotIsOfOneInstant(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.Busybox, proto.Spec{})
	harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{Script: "while :; do echo >> /workspace/n; echo >> /etc/n; done"}))(t)
	box.Sh(t, "until [ -s /etc/n ]; do sleep 0.05; done")
	fork := forkOf(t, sup, box, proto.ForkRequest{})[0]
	removeAll(t, box)
	if ahead := fork.Sh(t, "echo $(( $(wc -c < /workspace/n) - $(wc -c < /etc/n) ))"); ahead != "0\n" && ahead != "1\n" {
		t.Errorf("the workspace is %s lines ahead", ahead)
	}
}

func TestForkOfAServiceImage(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.TerminalBench, proto.Spec{Workspace: "/home/dev/project", ImageCommand: true, Tmpfs: []proto.Tmpfs{{Path: "/scratch", Size: 1 << 20}}})
	const look = "id -un; stat -c '%n %U %a' /home /home/dev /home/dev/project; cat /home/dev/project/f"
	want := box.Sh(t, "chmod 710 /home/dev; echo mine > /home/dev/project/f; touch /scratch/f; "+look)
	harness.Must(box.Pause(harness.Context(t)))(t)
	fork := forkOf(t, sup, box, proto.ForkRequest{})[0]
	filesSame(t, fork.Sh(t, "test ! -e /scratch/f && "+look), want)
	fork.Sh(t, "until curl -sf http://127.0.0.1:8000/task.txt; do sleep 0.1; done")
	if state, warnings := box.Info(t).State, fork.Info(t).Warnings; state != proto.StatePaused || !strings.Contains(strings.Join(warnings, " "), "tmpfs at /scratch") {
		t.Errorf("the source is %s, and the fork's warnings are %q", state, warnings)
	}
}

// Such a supervisor cannot open the engine's files, so helper containers read the volumes.
func TestSnapshotOfDeclaredVolumesByASupervisorThatIsNotRoot(t *testing.T) {
	t.Parallel()
	dir, engine := harness.Dir(t), harness.SharedEngine(t)
	program, image, seed := filepath.Join(dir, "unprivileged"), harness.Name("volumes")+":1", harness.Name("seed")
	for name, built := range map[string]rig.Program{"bulkhead-agent": rig.Agent, "bulkhead-supervisor": rig.Supervisor} {
		harness.Check(t, os.WriteFile(filepath.Join(dir, name), harness.Must(os.ReadFile(harness.Program(t, built)))(t), 0o755))
	}
	// The second argument is the config file, which is beside the supervisor's other files.
	script := fmt.Sprintf("#!/bin/sh\nchown -R 65534 \"${2%%/*}\"\nexec setpriv --reuid 65534 --regid \"$(stat -c %%g %s)\" --clear-groups %s/bulkhead-supervisor \"$@\"\n",
		strings.TrimPrefix(engine.Raw.Address, "unix://"), dir)
	harness.Check(t, os.WriteFile(program, []byte(script), 0o755))
	sup := harness.StartSupervisor(t, harness.Options{Program: program})
	sup.Docker(t, "run", "--name", seed, "--network", "none", sup.Image(t, harness.Busybox), "sh", "-c",
		"mkdir -p /srv/db && echo old > /srv/db/dropped && chown 7:8 /srv && ln -s srv /data")
	sup.Docker(t, "commit", "--change", "VOLUME /data/db /srv/log /workspace/cache", seed, image)

	box := sup.Create(t, harness.Busybox, proto.Spec{Image: image})
	const look = "stat -c '%N %u:%g %a' /data /srv; find /srv /workspace | sort; cat /srv/db/row /workspace/f /workspace/cache/f"
	want := box.Sh(t, "rm /srv/db/dropped; echo 1 > /srv/db/row; echo 2 > /workspace/f; echo 3 > /workspace/cache/f; "+look)
	filesSame(t, forkOf(t, sup, box, proto.ForkRequest{})[0].Sh(t, look), want)
}

func TestForkKeepsNetworkRules(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	db := sup.Create(t, harness.Debian, proto.Spec{Command: []string{"python3", "-m", "http.server", "--bind", "127.0.0.1", "8000"}})
	db.Sh(t, "echo row > rows; until curl -sf http://127.0.0.1:8000/rows; do sleep 0.1; done")
	box := sup.Create(t, harness.Debian, proto.Spec{Allow: []string{"db:80=sandbox/" + db.Name() + ":8000"}})
	allowed := forkOf(t, sup, box, proto.ForkRequest{})[0]
	harness.Must(box.SetNetwork(harness.Context(t), proto.NetworkRequest{}))(t)
	denied := forkOf(t, sup, box, proto.ForkRequest{})[0]

	filesSame(t, allowed.Sh(t, "curl -sSf http://db/rows"), "row\n")
	if result := denied.Run(t, "curl", "-sSf", "http://db/rows"); result.ExitStatus() == 0 || result.NetworkFailure == "" {
		t.Errorf("with no rule, the request gave %+v", result)
	}
	if with, without := denied.Info(t).Spec, forkOf(t, sup, db, proto.ForkRequest{})[0].Info(t).Spec; !with.HasRules() || len(with.Allow) > 0 || without.HasRules() {
		t.Errorf("an empty list became %#v, and no list became %#v", with.Allow, without.Allow)
	}
}

func TestForkMakesAllOrNoneAndOnlyOnce(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	// Only the first two to start in the shared directory become healthy, and the source is one of them.
	shared := harness.Dir(t)
	picky := sup.Create(t, harness.Busybox, proto.Spec{
		Mounts: []proto.Mount{{Source: shared, Target: "/shared"}}, WaitHealthy: true, HealthCommand: "test -e /dev/shm/ok",
		Command: []string{"sh", "-c", "{ mkdir /shared/1 || mkdir /shared/2; } && touch /dev/shm/ok"},
	})
	_, err := picky.Fork(harness.Context(t), proto.ForkRequest{Count: 3})
	expectError(t, err, proto.CodeStartFailed, "no fork was made")
	if left := harness.Must(sup.Client.Sandboxes(harness.Context(t), proto.SandboxQuery{}))(t); len(left) != 1 || len(imagesOf(t, sup)) > 0 {
		t.Errorf("%+v and the images %v are left", left, imagesOf(t, sup))
	}

	box := sup.Create(t, harness.Busybox, proto.Spec{})
	req, ids := proto.ForkRequest{ID: "once", Count: 2}, make([]string, 3)
	ask := func(i int) {
		forks, err := box.Fork(harness.Context(t), req)
		if err != nil {
			t.Error(err)
		}
		for _, fork := range forks {
			ids[i] += fork.ID + " "
		}
	}
	var both sync.WaitGroup
	both.Go(func() { ask(0) })
	ask(1)
	both.Wait()
	sup.Restart(t)
	ask(2)
	if all := harness.Must(sup.Client.Sandboxes(harness.Context(t), proto.SandboxQuery{}))(t); len(all) != 4 || len(slices.Compact(ids)) != 1 {
		t.Errorf("there are %d sandboxes, and the replies named %q", len(all), ids)
	}
}

// imageWithLayers loads Busybox with a file /layer-N in each of more layers, which would otherwise take as many generations of forks.
func imageWithLayers(t *testing.T, sup *harness.Supervisor, layers int) string {
	t.Helper()
	archiveOf := func(files map[string][]byte) []byte {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for name, content := range files {
			harness.Check(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
			harness.Must(w.Write(content))(t)
		}
		harness.Check(t, w.Close())
		return archive.Bytes()
	}
	base := harness.Must(sup.Raw.API.ImageInspect(harness.Context(t), sup.Image(t, harness.Busybox)))(t)
	name, digests, files := harness.Name("deep")+":1", base.RootFS.Layers, map[string][]byte{}
	var saved bytes.Buffer
	harness.Check(t, harness.Must(harness.Rig().Archive(harness.Busybox))(t).Write(&saved))
	var paths []string
	for in := tar.NewReader(&saved); len(paths) < len(digests); { // The layers come first.
		path := harness.Must(in.Next())(t).Name
		paths, files[path] = append(paths, path), harness.Must(io.ReadAll(in))(t)
	}
	for len(digests) < layers {
		path := fmt.Sprint("layer-", len(digests))
		files[path] = archiveOf(map[string][]byte{path: nil})
		paths, digests = append(paths, path), append(digests, fmt.Sprintf("sha256:%x", sha256.Sum256(files[path])))
	}
	files["config.json"] = harness.Must(json.Marshal(map[string]any{
		"os": base.Os, "architecture": base.Architecture, "config": base.Config, "rootfs": map[string]any{"type": "layers", "diff_ids": digests},
	}))(t)
	files["manifest.json"] = harness.Must(json.Marshal([]map[string]any{{"Config": "config.json", "RepoTags": []string{name}, "Layers": paths}}))(t)
	// The engine starts a process for each layer, so this is a hundred waits and not one.
	ctx, cancel := context.WithTimeout(t.Context(), 5*harness.WaitLimit)
	defer cancel()
	load := sup.Raw.Command(ctx, "load")
	load.Stdin = bytes.NewReader(archiveOf(files))
	harness.Run(t, load).OK(t)
	return name
}

func TestForkPastTheLayerLimit(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.Busybox, proto.Spec{Image: imageWithLayers(t, sup, 99)})
	box.Sh(t, "touch /workspace/old")
	var layers []string
	for generation := range 3 {
		box.Sh(t, fmt.Sprintf("echo %d | tee -a /workspace/line >> /etc/line; rm -f /layer-9%[1]d", generation))
		parent := box
		box = forkOf(t, sup, parent, proto.ForkRequest{})[0]
		removeAll(t, parent)
		layers = append(layers, sup.Docker(t, "inspect", "--format", "{{len .RootFS.Layers}}", box.Info(t).Image))
		if generation == 0 {
			// No helper can mount so many layers, so the engine's archives carry the workspace.
			box.Sh(t, "rm /workspace/old; echo new > /workspace/new")
			harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{}))(t)
			filesSame(t, box.Sh(t, "ls /workspace"), "line\nnew\n")
		}
	}
	filesSame(t, box.Sh(t, "cat /workspace/line /etc/line; ls /layer-9[0-3]"), "0\n1\n2\n0\n1\n2\n/layer-93\n")
	filesSame(t, strings.Join(layers, " "), "101 1 2")
}

func TestSnapshotsAfterLossesAndMistakes(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	ctx := harness.Context(t)
	box := sup.Create(t, harness.Busybox, proto.Spec{Env: map[string]string{"KEY": "value"}, Limits: proto.Limits{Memory: 80 << 20}})
	box.Sh(t, "echo kept > /workspace/f")
	for _, name := range []string{"kept", "pruned", "removed"} {
		harness.Must(box.Snapshot(ctx, name))(t)
	}
	user := createFrom(t, sup, "removed")
	sup.CLI(t, "snapshot", "rm", "removed").OK(t)

	_, err := box.Snapshot(ctx, "kept")
	expectError(t, err, proto.CodeSnapshotExists, "kept")
	_, err = box.Snapshot(ctx, "a/b")
	expectError(t, err, proto.CodeInvalidRequest, "a/b")
	_, err = box.Fork(ctx, proto.ForkRequest{Count: proto.MaxForks + 1})
	expectError(t, err, proto.CodeInvalidRequest, "forks at once")
	inMemory := sup.Create(t, harness.Busybox, proto.Spec{Tmpfs: []proto.Tmpfs{{Path: proto.Workspace, Size: 1 << 20}}})
	_, err = inMemory.Fork(ctx, proto.ForkRequest{})
	expectError(t, err, proto.CodeUnsupported, "tmpfs")
	_, err = inMemory.Reset(ctx, "kept")
	expectError(t, err, proto.CodeUnsupported, "tmpfs")
	removeAll(t, inMemory)

	// A sparse file takes no room, but an image would store its holes.
	box.Sh(t, "truncate -s 8000G /workspace/huge")
	_, err = box.Snapshot(ctx, "huge")
	expectError(t, err, proto.CodeDiskFull, "/workspace/huge")
	box.Sh(t, "rm /workspace/huge; touch /workspace/.wh.f")
	_, err = box.Snapshot(ctx, "huge")
	expectError(t, err, proto.CodeUnsupported, ".wh.f")

	// The snapshot's files lack the user that this sandbox runs as, so its new container cannot start.
	box.Sh(t, "rm /workspace/.wh.f; echo 'late:x:77:77::/:/bin/sh' >> /etc/passwd; chmod 777 /workspace")
	harness.Must(box.Snapshot(ctx, "late"))(t)
	late := createFrom(t, sup, "late", "--user", "late", "--storage", "persistent")
	late.Sh(t, "echo work > /workspace/work")
	if _, err = late.Reset(ctx, "kept"); !errors.Is(err, proto.CodeStartFailed) {
		t.Errorf("the reset ended with %v", err)
	}
	filesSame(t, late.Sh(t, "cat /workspace/work"), "work\n")
	removeAll(t, late)
	sup.CLI(t, "snapshot", "rm", "late").OK(t)

	image := harness.Must(sup.Client.Snapshot(ctx, "pruned"))(t).Image
	sup.Docker(t, "rmi", image, image+".pruned")
	_, err = box.Reset(ctx, "pruned")
	expectError(t, err, proto.CodeSnapshotMissing, "removed from outside")
	if s := harness.Must(sup.Client.Snapshot(ctx, "pruned"))(t); s.State != proto.SnapshotMissing {
		t.Errorf("it is %s", s.State)
	}

	harness.Must(box.Reset(harness.Context(t), "kept"))(t)
	sup.Stop(t)
	for _, file := range harness.Must(filepath.Glob(filepath.Join(sup.StateDir, "*.db*")))(t) {
		harness.Check(t, os.Remove(file))
	}
	sup.Start(t)
	list := snapshotsOf(t, sup)
	if len(list) != 2 || list[0].Name != "kept" || !strings.Contains(strings.Join(list[0].Warnings, ""), "--env KEY") ||
		list[1].Name != "" || !slices.Equal(list[1].Users, []string{user.Name()}) || user.Info(t).Origin.Snapshot != "removed" {
		t.Fatalf("with the store lost, the snapshots are %+v", list)
	}
	again := createFrom(t, sup, "kept")
	if again.Sh(t, "cat /workspace/f") != "kept\n" || again.Info(t).Resources.Memory != 80<<20 {
		t.Errorf("a sandbox from it is %+v", again.Info(t))
	}
	box.Sh(t, "echo later > /workspace/f")
	harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{}))(t)
	filesSame(t, box.Sh(t, "cat /workspace/f"), "later\n")
}
