package drivertest

import (
	"fmt"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// life also makes each change twice, since a supervisor that crashed may repeat its last step.
func (s *suite) life(t *testing.T) {
	ctx, settings := t.Context(), s.settings(t, proto.StoragePersistent)
	name := settings.Spec.Name
	must(s.Validate(settings.Spec))(t)
	want(t, "nothing exists before the create", must(s.Observe(ctx, name))(t).Empty(), true)

	ref := must(s.Create(ctx, settings))(t)
	s.awaitChange(t, name)
	wantError(t, "a second create", errorOf(s.Create(ctx, settings)), proto.CodeSandboxExists)
	check(t, s.Stop(ctx, ref, driver.StopGrace))
	seen, listed := must(s.Observe(ctx, name))(t), must(s.List(ctx))(t)[name]
	if seen.Primary == nil || seen.Volume == nil || listed.Primary == nil || listed.Volume == nil {
		t.Fatalf("Observe has %+v, and List has %+v", seen, listed)
	}
	want(t, "ref", seen.Primary.Ref, ref)
	want(t, "listed ref", listed.Primary.Ref, ref)
	want(t, "state after a stop with no start", seen.Primary.State, driver.Created)
	want(t, "settings", seen.Primary.Settings, settings)
	want(t, "the volume's settings", seen.Volume.Settings, driver.ParseLabel(name, settings.Label()))

	s.start(t, ref)
	first := s.primary(t, name)
	check(t, s.Start(ctx, ref))
	want(t, "a second start keeps the run", s.primary(t, name).StartedAt.Equal(first.StartedAt), true)
	want(t, "a running container's end", first.End, nil)

	for range 2 {
		check(t, s.Stop(ctx, ref, driver.StopGrace))
		if c := s.primary(t, name); c.State != driver.Exited || c.End == nil || c.End.Stopped == s.SilentStops || c.End.Unasked || c.End.OOM || c.End.Preempted {
			t.Errorf("after a stop it is %s, with the end %+v", c.State, c.End)
		}
	}
	wantError(t, "a dial after the stop", errorOf(s.Dial(ctx, ref)), proto.CodeAgentUnreachable)

	s.start(t, ref)
	want(t, "the next run starts later", s.primary(t, name).StartedAt.After(first.StartedAt), true)
	for range 2 {
		check(t, s.Remove(ctx, ref))
		if seen := must(s.Observe(ctx, name))(t); seen.Primary != nil || seen.Volume == nil {
			t.Errorf("a remove leaves %+v, want only the volume", seen)
		}
	}
	for range 2 {
		check(t, s.RemoveVolume(ctx, name))
		want(t, "nothing exists at the end", must(s.Observe(ctx, name))(t).Empty(), true)
	}
}

func (s *suite) parking(t *testing.T) {
	ctx, settings := t.Context(), s.settings(t, proto.StoragePersistent)
	name, at := settings.Spec.Name, time.Unix(1_700_000_000, 500)
	older := must(s.Create(ctx, settings))(t)
	check(t, s.Park(ctx, older, at))
	check(t, s.Park(ctx, older, at))
	newer := must(s.Create(ctx, settings))(t)
	if s.Unpark(ctx, older) == nil {
		t.Error("a backup became a second primary container")
	}
	check(t, s.Park(ctx, newer, at.Add(time.Minute)))
	seen := must(s.Observe(ctx, name))(t)
	if seen.Primary != nil || len(seen.Backups) != 2 {
		t.Fatalf("got %+v, want only two backups", seen)
	}
	want(t, "backups, newest first", []driver.Ref{seen.Backups[0].Ref, seen.Backups[1].Ref}, []driver.Ref{newer, older})
	want(t, "parked at, in whole seconds", seen.Backups[1].ParkedAt.UnixNano(), at.Truncate(time.Second).UnixNano())

	check(t, s.Unpark(ctx, older))
	check(t, s.Unpark(ctx, older))
	want(t, "the primary container", s.primary(t, name).Ref, older)
	want(t, "it is not parked", s.primary(t, name).ParkedAt.IsZero(), true)
}

func (s *suite) gone(t *testing.T) {
	ctx := t.Context()
	ref := must(s.Create(ctx, s.settings(t, proto.StorageEphemeral)))(t)
	want(t, "an ephemeral sandbox's volume", must(s.Observe(ctx, ref.Sandbox))(t).Volume, nil)
	check(t, s.Remove(ctx, ref))
	for call, err := range map[string]error{
		"Start":        s.Start(ctx, ref),
		"Stop":         s.Stop(ctx, ref, 0),
		"Park":         s.Park(ctx, ref, time.Now()),
		"Unpark":       s.Unpark(ctx, ref),
		"ReadArchive":  errorOf(s.ReadArchive(ctx, ref, proto.Workspace)),
		"WriteArchive": s.WriteArchive(ctx, ref, proto.Workspace, archiveOf(t, "file", "")),
	} {
		wantError(t, call, err, proto.CodeSandboxMissing)
	}
}

func (s *suite) killed(t *testing.T) {
	ref, agent := s.running(t, proto.StoragePersistent)
	sh(t, agent, "echo kept > file")
	s.takeChange(ref.Sandbox)
	s.Kill(t, ref.Sandbox, ref.ID)
	s.awaitChange(t, ref.Sandbox)
	if end := s.awaitState(t, ref.Sandbox, driver.Exited).End; end == nil || end.Stopped || end.OOM || end.HostRebooted || end.EngineRestarted {
		t.Errorf("its end is %+v", end)
	}
	want(t, "the file after the next start", sh(t, s.start(t, ref), "cat file"), "kept\n")
}

func (s *suite) images(t *testing.T, puller driver.Puller) {
	ctx, settings := t.Context(), s.settings(t, proto.StoragePersistent)
	want(t, "it has the image", must(puller.HasImage(ctx, s.Image))(t), true)
	settings.Spec.Image = "localhost/absent"
	want(t, "it has an absent image", must(puller.HasImage(ctx, settings.Spec.Image))(t), false)
	wantError(t, "a create from that", errorOf(s.Create(ctx, settings)), proto.CodeImageNotFound)
	want(t, "nothing is left of it", must(s.Observe(ctx, settings.Spec.Name))(t).Empty(), true)
}

func (s *suite) pausing(t *testing.T, pauser driver.Pauser) {
	ctx := t.Context()
	ref, agent := s.running(t, proto.StorageEphemeral)
	boot := must(agent.Health(ctx))(t).Boot
	for range 2 {
		check(t, pauser.Pause(ctx, ref))
		want(t, "state", s.primary(t, ref.Sandbox).State, driver.Paused)
	}
	check(t, s.Start(ctx, ref))
	want(t, "state after a start", s.primary(t, ref.Sandbox).State, driver.Paused)
	for range 2 {
		check(t, pauser.Unpause(ctx, ref))
		want(t, "state", s.primary(t, ref.Sandbox).State, driver.Running)
	}
	want(t, "the agent's boot", must(agent.Health(ctx))(t).Boot, boot)

	check(t, pauser.Pause(ctx, ref))
	check(t, s.Stop(ctx, ref, driver.StopGrace))
	want(t, "state after a stop", s.primary(t, ref.Sandbox).State, driver.Exited)
	if pauser.Pause(ctx, ref) == nil {
		t.Error("it paused a container that does not run")
	}
}

func (s *suite) idleness(t *testing.T, meter driver.IdleMeter) {
	ref, agent := s.running(t, proto.StorageEphemeral)
	c := s.primary(t, ref.Sandbox)
	awaitRunnable := func(wanted bool) {
		eventually(t, func() error {
			if meter.Runnable(c) != wanted {
				return fmt.Errorf("runnable is not %v", wanted)
			}
			return nil
		})
	}
	before, measured := meter.CPUUsed(c)
	must(agent.Exec(t.Context(), proto.ExecRequest{Script: "true"}))(t)
	after, _ := meter.CPUUsed(c)
	want(t, "a command shows as processor time", after > before, measured)
	awaitRunnable(true)
	if pauser, ok := meter.(driver.Pauser); ok {
		check(t, pauser.Pause(t.Context(), ref))
		awaitRunnable(false)
		check(t, pauser.Unpause(t.Context(), ref))
	}
	check(t, s.Stop(t.Context(), ref, driver.StopGrace))
	awaitRunnable(false)
}

func (s *suite) updating(t *testing.T, updater driver.Updater) {
	ctx := t.Context()
	ref, _ := s.running(t, proto.StoragePersistent)
	before := s.primary(t, ref.Sandbox)
	settings := before.Settings
	settings.Spec.Labels = map[string]string{"team": "b"}
	for range 2 {
		check(t, updater.Update(ctx, ref, settings))
		seen := must(s.Observe(ctx, ref.Sandbox))(t)
		want(t, "settings", seen.Primary.Settings, settings)
		want(t, "the volume's labels", seen.Volume.Settings.Spec.Labels, settings.Spec.Labels)
		want(t, "the run is the same", seen.Primary.StartedAt.Equal(before.StartedAt), true)
	}
	refused := settings
	refused.Spec.Labels, refused.Spec.Limits.Shm = nil, 32<<20
	wantError(t, "a new size for /dev/shm", updater.Update(ctx, ref, refused), proto.CodeUnsupported)
	want(t, "settings after the refusal", s.primary(t, ref.Sandbox).Settings, settings)
}
