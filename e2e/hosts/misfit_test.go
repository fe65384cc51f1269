package hosts

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A profile that refuses connect stands in for SELinux, and for any other host that keeps an agent from its link.
func TestARefusedLinkFailsWithItsError(t *testing.T) {
	t.Parallel()
	profile := filepath.Join(harness.Dir(t), "seccomp.json")
	write := func(action string) {
		harness.Check(t, os.WriteFile(profile, []byte(`{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["connect"], "action": "`+action+`"}]}`), 0o644))
	}
	write("SCMP_ACT_LOG")
	host := harness.StartHostWith(t, rig.Docker26, "--seccomp-profile", profile)
	// With this deadline, only the agent's own error can end a wait before the test's.
	lab := &engineLab{harness.StartSupervisor(t, harness.Options{Host: host, Config: "[lifecycle]\npending_deadline = \"1h\"\n"}), host}
	box := lab.Create(t, harness.Busybox, proto.Spec{})
	box.Sh(t, "echo kept > file")
	harness.Must(box.Stop(harness.Context(t)))(t)
	restartWith := func(action string) {
		host.StopEngine(t)
		write(action)
		host.StartEngine(t)
	}

	restartWith("SCMP_ACT_ERRNO")
	const cause = "its agent cannot connect to the supervisor: dial unixpacket /.bulkhead/link/link.sock: connect: operation not permitted"
	lab.expectRefusal(t, proto.Spec{}, proto.CodeStartFailed, cause, "bulkhead doctor")
	for _, verb := range []string{"start", "start", "rebuild --yes"} {
		contains(t, lab.CLI(t, append(strings.Fields(verb), box.Name())...).Stderr, cause)
	}

	restartWith("SCMP_ACT_LOG")
	harness.Must(box.Start(harness.Context(t)))(t)
	same(t, box.Sh(t, "cat file"), "kept\n")
}

func TestADiscardedLimitIsAWarning(t *testing.T) {
	t.Parallel()
	host := harness.StartHostWith(t, rig.Docker26)
	host.StopEngine(t)
	host.Sh(t, "umount /sys/fs/cgroup/pids")
	host.StartEngine(t)
	sup := harness.StartSupervisor(t, harness.Options{Host: host})

	const warning = "the engine does not apply the limit of 100 processes"
	contains(t, sup.CLI(t, "create", "box", "--image", sup.Image(t, harness.Busybox), "--network", "none", "--pids", "100").Stderr, warning)
	sup.Restart(t)
	box := sup.Sandbox(t, "box")
	status := box.Await(t, "the warning", func(s *proto.Sandbox) bool { return strings.Contains(strings.Join(s.Warnings, "\n"), warning) })
	same(t, len(status.Warnings), 1)
	same(t, status.Resources.PIDs, 0)
	contains(t, sup.CLI(t, "update", "box", "--pids", "200").Stderr, "the engine does not apply the limit of 200 processes")
}

// The test holds the engine's socket across its restarts, as systemd's docker.socket does.
func TestARestartBehindAHeldSocketIsNoCrash(t *testing.T) {
	t.Parallel()
	host := harness.StartHostWith(t, rig.Docker26)
	host.StopEngine(t)
	listener := harness.Must(net.ListenUnix("unix", &net.UnixAddr{Name: strings.TrimPrefix(host.Raw.Address, "unix://")}))(t)
	defer listener.Close()
	socket := harness.Must(listener.File())(t)
	defer socket.Close()
	start := func() {
		cmd := host.Packaged(t, "sh", "-c", "LISTEN_FDS=1 LISTEN_PID=$$ exec dockerd --host fd:// --default-ulimit nofile=4096:4096")
		cmd.ExtraFiles = []*os.File{socket}
		host.Dockerd = harness.Must(host.Machine.Spawn(cmd, filepath.Join(host.Machine.Dir, "dockerd.log")))(t)
		host.Docker(t, "version")
	}
	start()
	sup := harness.StartSupervisor(t, harness.Options{Host: host})
	box := sup.Create(t, harness.Busybox, proto.Spec{Recover: proto.RecoverManual})
	// This container keeps the engine up for a while after it has stopped the sandbox.
	host.Docker(t, "run", "--detach", "--network", "none", "--stop-timeout", "3", sup.Image(t, harness.Busybox), "sleep", "600")

	host.StopEngine(t)
	start()
	same(t, box.AwaitState(t, proto.StateCrashed).StateReason.Code, proto.ReasonEngineRestart)

	harness.Must(box.Start(harness.Context(t)))(t)
	sup.Stop(t)
	host.StopEngine(t)
	start()
	sup.Start(t)
	same(t, box.AwaitState(t, proto.StateCrashed).StateReason.Code, proto.ReasonEngineRestart)
}
