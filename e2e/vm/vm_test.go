// Package vm proves the packaged service on a real kernel, with systemd, cgroup v2 and
// real power cuts. The guest is emulated and slow, so it runs only under make e2e-vm.
package vm

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/guest"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestMain(m *testing.M) { harness.Main(m) }

// worstExposure is the score of systemd-analyze security that the unit must keep under.
const worstExposure = 2.0

// A machine is the guest with Bulkhead on it.
type machine struct {
	*guest.Guest
	image string
	// wanted is the state of each sandbox that has a marker.
	wanted map[string]proto.State
}

func TestService(t *testing.T) {
	m := startMachine(t, 2)

	for _, step := range []struct {
		name string
		run  func(*testing.T)
		// needed steps leave what the later ones start from.
		needed bool
	}{
		{"install", m.install, true},
		{"group", m.group, false},
		{"limits", m.limits, false},
		{"group OOM", m.groupOOM, false},
		{"sandboxes", m.makeSandboxes, true},
		{"power cut", m.powerCut, true},
		{"power cut after copies", m.powerCutAfterCopies, true},
		{"clean reboot", m.cleanReboot, false},
		{"docker restart", m.dockerRestart, false},
		{"watchdog", m.watchdog, false},
		{"upgrade", m.upgrade, false},
		{"removal", m.removal, false},
		{"quota", m.quota, false},
	} {
		if !t.Run(step.name, step.run) {
			t.Log(m.Try(t, "journalctl --no-pager -u bulkhead -n 80; bulkhead ls; docker ps -a").Stdout)
			if step.needed {
				return
			}
		}
	}
}

// startMachine boots a guest, and gives it the packages and the test image.
func startMachine(t *testing.T, processors int) *machine {
	deb, rpm := harness.Packages(t, "amd64")
	m := &machine{Guest: guest.New(t, harness.StartBareHost(t), processors), wanted: map[string]proto.State{}}
	m.PowerOn(t)
	t.Log(m.Sh(t, `uname -r; systemctl --version | sed -n 1p; docker info -f 'Docker {{.ServerVersion}}, cgroup v{{.CgroupVersion}}'`))
	m.PutFile(t, "/root/bulkhead.deb", deb)
	m.PutFile(t, "/root/bulkhead.rpm", rpm)
	archive := harness.Must(harness.Rig().Archive(harness.Busybox))(t)
	var image bytes.Buffer
	harness.Check(t, archive.Write(&image))
	m.Put(t, "/root/image.tar", &image)
	m.Sh(t, "docker load -i image.tar")
	m.image = archive.Ref
	return m
}

func (m *machine) install(t *testing.T) {
	m.Sh(t, "dpkg -i bulkhead.deb; systemctl is-active bulkhead; systemctl is-enabled bulkhead; test -e /sys/fs/cgroup/cgroup.controllers")
	checks := harness.JSON[[]proto.Check](t, m.Try(t, "bulkhead doctor -o json"))
	if len(checks) == 0 || slices.ContainsFunc(checks, func(c proto.Check) bool { return c.Status != proto.CheckOK }) {
		t.Errorf("doctor is not clean: %+v", checks)
	}
	t.Log("\n" + m.Try(t, "bulkhead doctor").Stdout)
	report := m.Sh(t, "systemd-analyze security --no-pager bulkhead.service")
	score := regexp.MustCompile(`Overall exposure level.*: ([0-9.]+).*`).FindStringSubmatch(report)
	if score == nil || harness.Must(strconv.ParseFloat(score[1], 64))(t) >= worstExposure {
		t.Fatalf("want an exposure under %.1f:\n%s", worstExposure, report)
	}
	t.Log(score[0])
}

func (m *machine) group(t *testing.T) {
	m.Sh(t, "useradd -m -G bulkhead member; useradd -m stranger; runuser -u member -- bulkhead ls")
	if out := m.Try(t, "runuser -u stranger -- bulkhead ls"); out.Code == 0 || !strings.Contains(out.Stderr, "bulkhead group") {
		t.Errorf("a user outside the group got: %s", out)
	}
}

func (m *machine) create(t *testing.T, name, flags string) {
	t.Helper()
	m.Sh(t, "bulkhead create %s --image %s %s", name, m.image, flags)
}

// run runs shell text, which has no single quote, in a sandbox.
func (m *machine) run(t *testing.T, name, script string) proto.Result {
	t.Helper()
	return harness.JSON[proto.Result](t, m.Try(t, "bulkhead exec -o json "+name+" -- sh -c '"+script+"'"))
}

func (m *machine) status(t *testing.T, name string) proto.Sandbox {
	t.Helper()
	return harness.JSON[proto.Sandbox](t, m.Try(t, "bulkhead status -o json "+name))
}

// diagnosed waits for a finding with the cause that is later than since.
func (m *machine) diagnosed(t *testing.T, name string, cause proto.Cause, since time.Time) (found proto.Finding) {
	t.Helper()
	m.AwaitFor(t, harness.WaitLimit, fmt.Sprintf("diagnose %s says %s", name, cause), func() error {
		findings := harness.JSON[proto.Diagnosis](t, m.Try(t, "bulkhead diagnose -o json "+name)).Findings
		for _, finding := range findings {
			if finding.Cause == cause && finding.At.After(since) {
				t.Logf("diagnose %s: %s: %s", name, cause, finding.Summary)
				found = finding
				return nil
			}
		}
		return fmt.Errorf("its findings are %+v", findings)
	})
	return found
}
