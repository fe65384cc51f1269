package vm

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
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

const (
	guestRelease  = "trixie"
	guestPackages = "systemd,systemd-sysv,udev,dbus,kmod,procps,iproute2,iptables,busybox-static,e2fsprogs,xfsprogs,docker.io,docker-cli,apparmor,sqlite3,linux-image-amd64,tiny-initramfs"
	// patience allows for a processor that is emulated, and shared.
	patience = 15 * time.Minute
)

// A guest is an emulated Debian machine. Its network leads nowhere, but for one port
// on this machine's loopback that leads to an agent in it.
type guest struct {
	dir, kernel, address string
	agent                *client.Agent
	qemu                 *rig.Process
}

func newGuest(t *testing.T) *guest {
	run := harness.Rig()
	if os.Geteuid() != 0 {
		t.Fatal("cannot make the guest's disk: run as root")
	}
	harness.Check(t, errors.Join(run.Need("qemu-system-x86_64", "qemu-system-x86"), run.Need("mke2fs", "e2fsprogs")))
	debian := harness.Must(run.Bootstrap(guestRelease, guestPackages))(t)
	recipe := debian + string(harness.Must(os.ReadFile("guest/disk.sh"))(t))
	parts := harness.Must(run.Cached("guest", recipe, func(path string) error {
		_, err := rig.Output(exec.Command("guest/disk.sh", debian, path))
		return err
	}))(t)

	g := &guest{dir: harness.Dir(t), kernel: filepath.Join(parts, "vmlinuz"), address: freeAddress(t)}
	token := rand.Text()
	pack := exec.Command("sh", "-ec", `
		cp --sparse=always "$PARTS/disk.img" "$DIR"
		cp -a "$PARTS/initrd" "$DIR"
		cp guest/init guest/test-agent.service "$AGENT" "$DIR/initrd"
		cd "$DIR/initrd"
		echo "$TOKEN" >token
		tr -d - </proc/sys/kernel/random/uuid >machine-id
		find . | bin/busybox cpio -o -H newc >../initrd.img`)
	pack.Env = rig.Env("PARTS="+parts, "DIR="+g.dir, "TOKEN="+token, "AGENT="+harness.Program(t, rig.Agent))
	harness.Run(t, pack).OK(t)
	g.agent = harness.Must(client.NewAgent(g.address, client.WithToken(token)))(t)
	return g
}

func freeAddress(t *testing.T) string {
	listener := harness.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	return listener.Addr().String()
}

func (g *guest) powerOn(t *testing.T) {
	t.Helper()
	began := time.Now()
	qemu := exec.Command("qemu-system-x86_64", "-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio",
		"-machine", "q35", "-accel", "tcg,thread=multi", "-cpu", "qemu64", "-smp", "2", "-m", "2048", "-device", "virtio-rng-pci",
		"-kernel", g.kernel, "-initrd", filepath.Join(g.dir, "initrd.img"), "-append", "console=ttyS0 quiet mitigations=off net.ifnames=0",
		"-drive", "if=virtio,format=raw,file="+filepath.Join(g.dir, "disk.img"),
		"-nic", "user,model=virtio-net-pci,restrict=on,hostfwd=tcp:"+g.address+"-10.0.2.15:8000")
	g.qemu = harness.Must(harness.Rig().Spawn(qemu, filepath.Join(g.dir, "console.log")))(t)
	g.awaitBoot(t, "")
	t.Logf("booted in %s", time.Since(began).Round(time.Second))
}

// cutPower loses all that the guest has not written to its disk.
func (g *guest) cutPower() { g.qemu.Kill() }

func (g *guest) reboot(t *testing.T) {
	t.Helper()
	before := g.sh(t, bootID)
	g.sh(t, "systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1 systemctl reboot")
	g.awaitBoot(t, before)
}

const bootID = "cat /proc/sys/kernel/random/boot_id"

// awaitBoot returns once the guest has started all its services, in a boot other than previous.
func (g *guest) awaitBoot(t *testing.T, previous string) {
	t.Helper()
	g.await(t, "the guest boots", func() error {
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
	g.try(t, "systemctl is-system-running --wait")
}

func (g *guest) await(t *testing.T, what string, check func() error) {
	t.Helper()
	g.awaitFor(t, patience, what, check)
}

func (g *guest) awaitFor(t *testing.T, limit time.Duration, what string, check func() error) {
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

// try runs bash text as root, whatever its status.
func (g *guest) try(t *testing.T, script string) harness.Output {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	result, err := g.agent.Exec(ctx, proto.ExecRequest{Argv: []string{"bash", "-eo", "pipefail", "-c", script}})
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return harness.Output{Stdout: result.Stdout, Stderr: result.Stderr, Code: result.ExitStatus()}
}

// sh runs bash text that must succeed, and returns its trimmed stdout.
func (g *guest) sh(t *testing.T, format string, args ...any) string {
	t.Helper()
	script := fmt.Sprintf(format, args...)
	out := g.try(t, script)
	if out.Code != 0 {
		t.Fatalf("%s\n%s", script, out)
	}
	return strings.TrimSpace(out.Stdout)
}

func (g *guest) put(t *testing.T, path string, content io.Reader) {
	t.Helper()
	harness.Must(g.agent.WriteFile(t.Context(), proto.FileQuery{Path: path}, content))(t)
}
