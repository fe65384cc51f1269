package drivertest

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

func (s *suite) storage(t *testing.T) {
	ctx, keptInContainer := t.Context(), ""
	if s.Capabilities().KeepsFiles {
		keptInContainer = "kept\n"
	}
	// restarted writes two files, restarts the container, and returns what is left of them.
	restarted := func(settings driver.Settings) (ref driver.Ref, inWorkspace, outside string) {
		ref = must(s.Create(ctx, settings))(t)
		sh(t, s.start(t, ref), "echo kept > file; echo kept > /tmp/file")
		check(t, s.Stop(ctx, ref, driver.StopGrace))
		agent := s.start(t, ref)
		return ref, sh(t, agent, "cat file"), sh(t, agent, "cat /tmp/file")
	}

	settings := s.settings(t, proto.StoragePersistent)
	ref, inWorkspace, outside := restarted(settings)
	want(t, "a file in a volume", inWorkspace, "kept\n")
	want(t, "a file outside the workspace", outside, keptInContainer)
	check(t, s.Remove(ctx, ref))
	agent := s.start(t, must(s.Create(ctx, settings))(t))
	want(t, "the files of a new container", sh(t, agent, "cat file; cat /tmp/file"), "kept\n")

	settings = s.settings(t, proto.StorageEphemeral)
	_, inWorkspace, _ = restarted(settings)
	want(t, "a file in an ephemeral workspace", inWorkspace, keptInContainer)

	settings = s.settings(t, proto.StorageEphemeral)
	settings.Spec.Tmpfs = []proto.Tmpfs{{Path: proto.Workspace, Size: 1 << 20}}
	_, inWorkspace, _ = restarted(settings)
	want(t, "a file in memory", inWorkspace, "")
}

func (s *suite) archives(t *testing.T) {
	ctx := t.Context()
	ref, agent := s.running(t, proto.StoragePersistent)
	read := func(path string) map[string]string { return entriesOf(t, must(s.ReadArchive(ctx, ref, path))(t)) }
	sh(t, agent, "echo one > a")
	check(t, s.WriteArchive(ctx, ref, proto.Workspace, archiveOf(t, "b", "two\n")))
	want(t, "what the agent sees", sh(t, agent, "cat b"), "two\n")
	want(t, "a directory", read(proto.Workspace), map[string]string{"workspace/": "", "workspace/a": "one\n", "workspace/b": "two\n"})
	wantError(t, "a missing path", errorOf(s.ReadArchive(ctx, ref, "/workspace/absent")), proto.CodeFileNotFound)

	// The file is larger than the buffers on its way, so the engine is still sending it.
	must(agent.WriteFile(ctx, proto.FileQuery{Path: "large"}, bytes.NewReader(make([]byte, 32<<20))))(t)
	open := must(s.ReadArchive(ctx, ref, proto.Workspace))(t)
	defer open.Close()
	must(io.ReadFull(open, make([]byte, 512)))(t)
	want(t, "state while an archive is open", s.primary(t, ref.Sandbox).State, driver.Running)
	check(t, s.Stop(ctx, ref, driver.StopGrace))
	want(t, "state after a stop while it is open", s.primary(t, ref.Sandbox).State, driver.Exited)
	if _, err := io.Copy(io.Discard, open); err == nil {
		t.Error("the archive that the stop cut short ended as a whole one does")
	}
	_ = open.Close()

	check(t, s.WriteArchive(ctx, ref, proto.Workspace, archiveOf(t, "a", "three\n")))
	want(t, "a file of a stopped container", read("/workspace/a"), map[string]string{"a": "three\n"})
}

func (s *suite) diskUse(t *testing.T, meter driver.DiskMeter) {
	const size = 1 << 20
	ctx := t.Context()
	ref, agent := s.running(t, proto.StoragePersistent)
	before := must(meter.DiskUsed(ctx, ref))(t)
	for _, path := range []string{"file", "/tmp/file"} {
		must(agent.WriteFile(ctx, proto.FileQuery{Path: path}, strings.NewReader(strings.Repeat("x", size))))(t)
	}
	if grown := must(meter.DiskUsed(ctx, ref))(t) - before; grown < 2*size || grown > 3*size {
		t.Errorf("two files of %d bytes added %d", size, grown)
	}
}
