package harness

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
)

// A Host is a machine to kill and boot, as [rig.Host] describes it. It needs root.
// Run a supervisor on it through [Options]. Prefer Busybox there: each host loads its own images.
//
// A reboot is Kill, Boot and the supervisor's Start.
type Host struct {
	// Engine is nil on a bare host.
	*Engine
	Machine *rig.Host
	// Dockerd is the latest one started.
	Dockerd *rig.Process

	// packaged is nil for the machine's own dockerd.
	packaged    *rig.PackagedEngine
	engineFlags []string
}

// StartHost boots a host with a Docker engine, which has its default bridge and takes flags such as --live-restore.
func StartHost(t testing.TB, engineFlags ...string) *Host {
	t.Helper()
	return startHost(t, nil, engineFlags)
}

// StartHostWith boots a host with an engine of a Debian release, which is built on first use.
func StartHostWith(t testing.TB, packaged rig.PackagedEngine, engineFlags ...string) *Host {
	t.Helper()
	return startHost(t, &packaged, engineFlags)
}

func startHost(t testing.TB, packaged *rig.PackagedEngine, engineFlags []string) *Host {
	t.Helper()
	h := StartBareHost(t)
	h.Engine, h.packaged, h.engineFlags = &Engine{Must(h.Machine.Engine())(t)}, packaged, engineFlags
	h.StartEngine(t)
	onFailure(t, "dockerd", func() string { return h.Dockerd.Log() })
	return h
}

// StartBareHost boots a host on which nothing runs.
func StartBareHost(t testing.TB) *Host {
	t.Helper()
	h := &Host{Machine: Must(run.NewHost())(t)}
	t.Cleanup(func() { h.Kill(t) })
	h.Boot(t)
	return h
}

// Kill ends all that runs on the host at once: engine, containers and supervisors.
func (h *Host) Kill(t testing.TB) {
	t.Helper()
	Check(t, h.Machine.Kill(Context(t)))
}

// Boot starts the host with an empty /run and a new boot id, and its engine if it has one.
func (h *Host) Boot(t testing.TB) {
	t.Helper()
	Check(t, h.Machine.Boot(Context(t)))
	if h.Engine != nil {
		h.StartEngine(t)
	}
}

// StartEngine returns once the engine answers.
func (h *Host) StartEngine(t testing.TB) {
	t.Helper()
	if h.packaged != nil {
		h.Dockerd = Must(h.Machine.StartPackagedEngine(*h.packaged, h.Raw, h.engineFlags...))(t)
		return
	}
	h.Dockerd = Must(h.Machine.StartEngine(h.Raw, h.engineFlags...))(t)
}

// StopEngine stops the engine as systemctl would, and with it the containers.
func (h *Host) StopEngine(t testing.TB) {
	t.Helper()
	Check(t, h.Dockerd.Stop(Context(t)))
}

// KillEngine is kill -9 for dockerd. Its containers run on until it starts again.
func (h *Host) KillEngine() { h.Dockerd.Kill() }

// Start runs a program on the host in the background. A failed test prints its log.
func (h *Host) Start(t testing.TB, program string, args ...string) *rig.Process {
	t.Helper()
	cmd := exec.CommandContext(context.Background(), program, args...)
	process := Must(h.Machine.Spawn(cmd, filepath.Join(h.Machine.Dir, filepath.Base(program)+".log")))(t)
	onFailure(t, program, process.Log)
	return process
}

// Packaged is the command, for Run, of a program from the release that the host's engine is from.
func (h *Host) Packaged(t testing.TB, argv ...string) *exec.Cmd {
	t.Helper()
	return Must(h.Machine.Packaged(h.packaged.Release, argv...))(t)
}

// StartPackaged is Start for such a program.
func (h *Host) StartPackaged(t testing.TB, program string, args ...string) *rig.Process {
	t.Helper()
	process := Must(h.Machine.Spawn(h.Packaged(t, append([]string{program}, args...)...), filepath.Join(h.Machine.Dir, program+".log")))(t)
	onFailure(t, program, process.Log)
	return process
}

// Run is the function [Run] on the host.
func (h *Host) Run(t testing.TB, cmd *exec.Cmd) Output {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	argv := cmd.Args
	code := Must(h.Machine.Spawn(cmd, filepath.Join(h.Machine.Dir, "run.log")))(t).ExitCode()
	return Output{Stdout: stdout.String(), Stderr: stderr.String(), Code: code, argv: argv}
}

// Sh runs shell text on the host, which must succeed, and returns its stdout.
func (h *Host) Sh(t testing.TB, script string) string {
	t.Helper()
	return h.Run(t, exec.CommandContext(Context(t), "sh", "-ec", script)).OK(t)
}
