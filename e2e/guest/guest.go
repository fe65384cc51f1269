// Package guest runs an emulated Debian machine, for what a host made of namespaces cannot have:
// systemd, cgroup v2, user namespaces and real power cuts. It is slow, so only make e2e-vm uses it.
package guest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

const (
	release  = "trixie"
	packages = "systemd,systemd-sysv,udev,dbus,kmod,procps,iproute2,iptables,busybox-static,e2fsprogs,xfsprogs,docker.io,docker-cli,apparmor,sqlite3,linux-image-amd64,tiny-initramfs," +
		"podman,crun,uidmap,rootlesskit,slirp4netns,dbus-user-session,libpam-systemd,rpm,containernetworking-plugins"

	// accelerator runs all processors on one thread. With a thread each, one can keep a stale translation
	// of code that the kernel patches on another, and the guest then panics with "Oops: int3".
	accelerator = "tcg,thread=single"

	// Patience allows for a processor that is emulated, and shared.
	Patience = 15 * time.Minute

	// Address is the guest's, and HostAddress that of its host at the other end of its only link.
	Address     = "10.0.2.15"
	HostAddress = "10.0.2.2"
	// Name is its host name.
	Name = "guest"
)

// A Guest is an emulated machine on a test host, from which no link leads out. Commands reach it through a standalone agent.
type Guest struct {
	// Host runs the emulator.
	Host *harness.Host

	dir, kernel string
	processors  int
	agent       *client.Agent
	qemu        *rig.Process
}

// New makes a guest with a fresh disk. It is not powered on yet.
func New(t testing.TB, host *harness.Host, processors int) *Guest {
	run := harness.Rig()
	harness.Check(t, errors.Join(run.Need("qemu-system-x86_64", "qemu-system-x86"), run.Need("mke2fs", "e2fsprogs")))
	files := filepath.Join(run.Root, "e2e", "guest", "files")
	debian, script := harness.Must(run.Bootstrap(release, packages))(t), filepath.Join(files, "disk.sh")
	parts := harness.Must(run.Cached("guest", debian+string(harness.Must(os.ReadFile(script))(t)), func(path string) error {
		_, err := rig.Output(exec.CommandContext(t.Context(), script, debian, path))
		return err
	}))(t)

	g := &Guest{Host: host, dir: harness.Dir(t), kernel: filepath.Join(parts, "vmlinuz"), processors: processors}
	token := rand.Text()
	pack := exec.CommandContext(t.Context(), "sh", "-ec", `
		cp --sparse=always "$PARTS/disk.img" "$DIR"
		cp -a "$PARTS/initrd" "$DIR"
		cp "$FILES/init" "$FILES/test-agent.service" "$AGENT" "$DIR/initrd"
		cd "$DIR/initrd"
		echo "$TOKEN" >token
		tr -d - </proc/sys/kernel/random/uuid >machine-id
		find . | bin/busybox cpio -o -H newc >../initrd.img`)
	pack.Env = rig.Env("PARTS="+parts, "FILES="+files, "DIR="+g.dir, "TOKEN="+token, "AGENT="+harness.Program(t, rig.Agent))
	harness.Run(t, pack).OK(t)
	host.Sh(t, "ip tuntap add tap0 mode tap; ip address add "+HostAddress+"/24 dev tap0; ip link set tap0 up")
	g.agent = harness.Must(client.NewAgent("tcp://"+Name+":8000", client.WithToken(token), g.Port(8000)))(t)
	return g
}

// Port is the option that connects a client to a port of the guest.
func (g *Guest) Port(port int) client.Option {
	return client.WithDialer(func(ctx context.Context) (net.Conn, error) {
		return g.Host.Machine.Dial(ctx, "tcp", net.JoinHostPort(Address, strconv.Itoa(port)))
	})
}

// PowerOn returns once the guest has started its services. The emulator keeps a core busy, so it yields to the other programs of its host.
func (g *Guest) PowerOn(t testing.TB) {
	t.Helper()
	began := time.Now()
	qemu := exec.CommandContext(context.Background(), "nice", "-n", "2",
		"qemu-system-x86_64", "-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio",
		"-machine", "q35", "-accel", accelerator, "-cpu", "qemu64", "-smp", strconv.Itoa(g.processors), "-m", "2048", "-device", "virtio-rng-pci",
		"-kernel", g.kernel, "-initrd", filepath.Join(g.dir, "initrd.img"), "-append", "console=ttyS0 quiet mitigations=off net.ifnames=0",
		"-drive", "if=virtio,format=raw,file="+filepath.Join(g.dir, "disk.img"),
		"-nic", "tap,model=virtio-net-pci,ifname=tap0,script=no,downscript=no")
	g.qemu = harness.Must(g.Host.Machine.Spawn(qemu, filepath.Join(g.dir, "console.log")))(t)
	g.awaitBoot(t, "")
	t.Logf("booted in %s", time.Since(began).Round(time.Second))
}

// CutPower loses all that the guest has not written to its disk.
func (g *Guest) CutPower() { g.qemu.Kill() }

// Reboot is an orderly one.
func (g *Guest) Reboot(t testing.TB) {
	t.Helper()
	before := g.Sh(t, bootID)
	g.Sh(t, "systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1 systemctl reboot")
	g.awaitBoot(t, before)
}

const bootID = "cat /proc/sys/kernel/random/boot_id"

// awaitBoot returns once the guest has started all its services, in a boot other than previous.
func (g *Guest) awaitBoot(t testing.TB, previous string) {
	t.Helper()
	g.Await(t, "the guest boots", func() error {
		if console := g.qemu.Log(); strings.Contains(console, "Kernel panic") {
			t.Fatal(rig.Tail(console))
		}
		g.agent.Close()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		result, err := g.agent.Exec(ctx, proto.ExecRequest{Script: bootID})
		if err == nil && (result.ExitStatus() != 0 || strings.TrimSpace(result.Stdout) == previous) {
			return errors.New("it has not gone down yet")
		}
		return err
	})
	g.Try(t, "systemctl is-system-running --wait")
}

// Await waits until check returns nil.
func (g *Guest) Await(t testing.TB, what string, check func() error) {
	t.Helper()
	g.AwaitFor(t, Patience, what, check)
}

// AwaitFor is Await with a time limit of its own.
func (g *Guest) AwaitFor(t testing.TB, limit time.Duration, what string, check func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	// Each look costs the guest a second or so, which it needs for the work that is awaited.
	pace := time.NewTicker(3 * time.Second)
	defer pace.Stop()
	err := g.qemu.Await(ctx, func() error {
		err := check()
		if err != nil {
			<-pace.C
		}
		return err
	})
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

// Try runs bash text as root, whatever its status.
func (g *Guest) Try(t testing.TB, script string) harness.Output {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	result, err := g.agent.Exec(ctx, proto.ExecRequest{Argv: []string{"bash", "-eo", "pipefail", "-c", script}})
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return harness.Output{Stdout: result.Stdout, Stderr: result.Stderr, Code: result.ExitStatus()}
}

// Sh runs bash text that must succeed, and returns its trimmed stdout.
func (g *Guest) Sh(t testing.TB, format string, args ...any) string {
	t.Helper()
	script := fmt.Sprintf(format, args...)
	out := g.Try(t, script)
	if out.Code != 0 {
		t.Fatalf("%s\n%s", script, out)
	}
	return strings.TrimSpace(out.Stdout)
}

// Put writes a file.
func (g *Guest) Put(t testing.TB, path string, content io.Reader) {
	t.Helper()
	harness.Must(g.agent.WriteFile(t.Context(), proto.FileQuery{Path: path}, content))(t)
}

// PutFile copies a file of this machine.
func (g *Guest) PutFile(t testing.TB, path, from string) {
	t.Helper()
	file := harness.Must(os.Open(from))(t)
	defer file.Close()
	g.Put(t, path, file)
}
