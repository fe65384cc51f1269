package k8s

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// taskImage has files of several owners in its WORKDIR.
var taskImage = harness.Busybox.With(harness.Variant{
	WorkingDir: "/testbed",
	Run:        "echo image > kept; echo image > removed; chown 7:8 kept; chmod 640 kept; chmod 751 .; ln -s /etc /settings",
})

func (s scene) loseStore(t *testing.T, meanwhile func()) {
	s.sup.Stop(t)
	harness.Check(t, os.RemoveAll(s.sup.StateDir))
	meanwhile()
	s.sup.Start(t)
}

func (s scene) workspacePath(t *testing.T) {
	image := s.image(t, taskImage)
	const edit, look, edited = "echo edited > kept; rm removed", "ls; cat kept", "kept\nmarker\nedited\n"

	t.Run("persistent", func(t *testing.T) {
		box := s.create(t, proto.Spec{Image: image, Workspace: proto.WorkspaceWorkDir, Limits: proto.Limits{Shm: 100 << 20}, CPUEnv: true})
		want(t, "path", box.Info(t).Spec.Workspace, "/testbed")
		want(t, "owners and modes", box.Sh(t, "stat -c '%u:%g %a' . kept"), "0:0 751\n7:8 640\n")
		wantText(t, box.Sh(t, "grep /dev/shm /proc/mounts; echo workers=$OMP_NUM_THREADS"), "size=102400k", "workers=1")
		box.Sh(t, edit)

		harness.Must(box.Stop(harness.Context(t)))(t)
		archive := harness.Must(box.Backup(harness.Context(t)))(t)
		backup := harness.Must(io.ReadAll(archive))(t)
		harness.Check(t, archive.Close())
		harness.Must(box.Start(harness.Context(t)))(t)
		want(t, "files in a new pod", box.Sh(t, look+"; echo spoilt > kept"), edited)
		harness.Check(t, box.Restore(harness.Context(t), bytes.NewReader(backup)))
		want(t, "restored files", box.Sh(t, look), edited)

		secret := box.Container(t)
		s.loseStore(t, func() { s.kubectl(t, "delete", "secret,pod", secret) })
		box.Await(t, "its adoption from the claim", func(b *proto.Sandbox) bool { return b.Spec.Workspace == "/testbed" })
		harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{}))(t)
		want(t, "files after adoption", box.Sh(t, look), edited)
	})

	t.Run("ephemeral", func(t *testing.T) {
		box := s.create(t, proto.Spec{Image: image, Workspace: "/testbed", Storage: proto.StorageEphemeral})
		box.Sh(t, edit)
		harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{}))(t)
		want(t, "files after a rebuild", box.Sh(t, look), edited)
	})

	t.Run("outside", func(t *testing.T) {
		box := s.create(t, proto.Spec{Image: image})
		box.Sh(t, "echo edited > kept")
		unsaved := harness.Must(box.Unsaved(harness.Context(t), proto.UnsavedQuery{}))(t)
		wantText(t, unsaved.Message, "/testbed", "kept")
		harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{Keep: []string{unsaved.Dir}}))(t)
		want(t, "files after a rebuild", box.Sh(t, "cat kept"), "edited\n")
	})

	t.Run("empty", func(t *testing.T) {
		box := s.create(t, proto.Spec{Workspace: "/srv/new", User: "1000"})
		want(t, "directory and owner", box.Sh(t, "pwd; stat -c %u ."), "/srv/new\n1000\n")
	})

	t.Run("refusals", func(t *testing.T) {
		for says, spec := range map[string]proto.Spec{
			"leads to /etc in the image": {Image: image, Workspace: "/settings"},
			"WORKDIR, /etc,":             {Image: s.image(t, harness.Busybox.With(harness.Variant{WorkingDir: "/etc"})), Workspace: proto.WorkspaceWorkDir},
			"127.0.0.1:1/absent:1":       {Image: "127.0.0.1:1/absent:1", Workspace: proto.WorkspaceWorkDir},
			"the image's own command":    {ImageCommand: true},
		} {
			if _, err := s.sup.Client.Create(harness.Context(t), s.spec(t, spec)); err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("want an error with %q, got %v", says, err)
			}
		}
	})
}

func (s scene) resize(t *testing.T) {
	box := s.create(t, proto.Spec{})
	const memoryLimit = "cat /sys/fs/cgroup/memory.max 2>/dev/null || cat /sys/fs/cgroup/memory/memory.limit_in_bytes"
	finish := startWaiter(t, box)
	s.sup.CLI(t, "update", box.Name(), "--memory", "256m", "--cpus", "0.5", "--label", "stage=two").OK(t)
	want(t, "the kernel's limit", box.Sh(t, memoryLimit), "268435456\n")

	for says, flags := range map[string][]string{"its node refuses": {"--cpus", "900"}, "disk limit": {"--disk", "1g"}, "processes": {"--pids", "64"}} {
		out := s.sup.CLI(t, append([]string{"update", box.Name()}, flags...)...)
		if out.Code == 0 || !strings.Contains(out.Stderr, says) {
			t.Errorf("want a refusal with %q: %s", says, out)
		}
	}
	pod := box.Container(t)
	want(t, "the pod's request after a refusal", s.field(t, "pod/"+pod, ".spec.containers[0].resources.limits.cpu"), "500m")

	finish()
	want(t, "restarts", box.Info(t).Restarts, 0)

	harness.Must(box.Stop(harness.Context(t)))(t)
	s.loseStore(t, func() {})
	box.AwaitState(t, proto.StateStopped)
	harness.Must(box.Start(harness.Context(t)))(t)
	want(t, "the limit of a new pod after a lost store", box.Sh(t, memoryLimit), "268435456\n")
	want(t, "label", box.Info(t).Spec.Labels["stage"], "two")

	s.kubectl(t, "patch", "pod", pod, "--subresource", "resize", "--patch",
		`{"spec": {"containers": [{"name": "sandbox", "resources": {"requests": {"memory": "300Mi"}, "limits": {"memory": "300Mi"}}}]}}`)
	box.Await(t, "a resize from outside to show", func(b *proto.Sandbox) bool { return b.Resources.Memory == 300<<20 })
}
