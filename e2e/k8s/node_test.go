package k8s

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/anydriver"
	"github.com/bulkhead-sandbox/bulkhead/e2e/guest"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A node is the machine that runs the kubelet and containerd.
type node interface {
	identity() (name, address string)
	sh(t testing.TB, script string)
	// share makes a file of this machine readable there, under the same path.
	share(t testing.TB, path string) string
	start(t testing.TB, program string, args ...string)
	await(t testing.TB, what string, check func() error)
}

// A hostNode shares its host with the control plane, and has this machine's kernel.
type hostNode struct{ *harness.Host }

func (n hostNode) identity() (name, address string)       { return n.Machine.Name, nodeAddress }
func (n hostNode) sh(t testing.TB, script string)         { n.Sh(t, script) }
func (n hostNode) share(_ testing.TB, path string) string { return path }

func (n hostNode) start(t testing.TB, program string, args ...string) { n.Start(t, program, args...) }

func (n hostNode) await(t testing.TB, what string, check func() error) {
	harness.Eventually(t, what, check)
}

// A guestNode is emulated, and has cgroup v2. The control plane stays outside it, where it runs at full speed.
type guestNode struct{ *guest.Guest }

func bootGuestNode(t testing.TB, host *harness.Host) node {
	n := guestNode{guest.New(t, host, 1)}
	n.PowerOn(t)
	n.sh(t, "systemctl stop docker.socket docker containerd; ip route replace default via "+guest.HostAddress)
	return n
}

func (n guestNode) identity() (name, address string) { return guest.Name, guest.Address }
func (n guestNode) sh(t testing.TB, script string)   { n.Sh(t, "%s", script) }

func (n guestNode) share(t testing.TB, path string) string {
	n.PutFile(t, path, path)
	return path
}

func (n guestNode) start(t testing.TB, program string, args ...string) {
	unit := "node-" + filepath.Base(program)
	if filepath.IsAbs(program) {
		n.sh(t, "chmod +x "+n.share(t, program))
	}
	n.sh(t, fmt.Sprintf("systemd-run --collect --unit %s -p Delegate=yes -p KillMode=process %s", unit, human.Quote(append([]string{program}, args...)...)))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(n.Try(t, "journalctl -o cat -n 20 -u "+unit).Stdout)
		}
	})
}

func (n guestNode) await(t testing.TB, what string, check func() error) { n.Await(t, what, check) }

// TestCgroupV2 has the scenarios in which a node with cgroup v2 differs. It is part of make e2e-vm.
func TestCgroupV2(t *testing.T) { startClusterWith(t, bootGuestNode).onCgroupV2(t) }

func (c *cluster) onCgroupV2(t *testing.T) {
	c.kubectl(t, "apply", "-f", manifest("outside.yaml"))
	s := scene{c, c.runSupervisor(t, "BULKHEAD_LIFECYCLE_PENDING_DEADLINE=10m", "BULKHEAD_LIFECYCLE_PROBE_TIMEOUT=1m", "BULKHEAD_AGENT_REPLY_TIMEOUT=2m")}
	t.Run("group OOM", s.groupOOM)

	config := c.path("kubelet.yaml")
	c.node.sh(t, "echo 'singleProcessOOMKill: true' >>"+config+"; systemctl restart node-kubelet")
	t.Run("pod PIDs", s.podPIDs)
	// An emulated kubelet forwards the stream of 50 MB too slowly.
	t.Run("any driver", func(t *testing.T) { anydriver.Run(t, s.sup, s.spec(t, proto.Spec{}), "stream") })
}

// groupOOM meets the kubelet's default, by which one OOM kill takes the whole container.
func (s scene) groupOOM(t *testing.T) {
	box := s.create(t, proto.Spec{})
	want(t, "the group's setting and the agent's score", box.Sh(t, "cat /sys/fs/cgroup/memory.oom.group /proc/1/oom_score_adj"), "1\n-997\n")
	wantText(t, strings.Join(box.Info(t).Warnings, "\n"), "singleProcessOOMKill")
	// Before it kills, the guest's kernel can spend minutes on dropping the agent's pages and reading them again.
	ctx, cancel := context.WithTimeout(t.Context(), guest.Patience)
	defer cancel()
	hog := proto.ExecRequest{ID: "hog", Argv: []string{"dd", "if=/dev/zero", "of=/dev/null", "bs=400M", "count=1"}}
	// An emulated kubelet can report the crash later than a call waits for its cause. The retry below then has the outcome.
	if first, err := box.Exec(ctx, hog); !errors.Is(err, proto.CodeAgentUnreachable) {
		harness.Check(t, err)
		want(t, "outcome", first.Outcome, proto.OutcomeLost)
	}
	wantBack(t, box)
	want(t, "the retry's outcome", box.Do(t, hog).Outcome, proto.OutcomeLost)
	anydriver.AwaitFinding(t, box, proto.CauseOOM, "hog")
}
