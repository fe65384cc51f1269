package vm

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/guest"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	mainPID = "systemctl show --value -p MainPID bulkhead"
	// starts changes whenever a container is started.
	starts = "docker ps -q | sort | xargs docker inspect -f '{{.Name}} {{.State.StartedAt}}'"
)

func (m *machine) makeSandboxes(t *testing.T) {
	m.wanted = map[string]proto.State{
		"running": proto.StateRunning, "paused": proto.StatePaused, "stopped": proto.StateStopped, "rebuilding": proto.StateRunning,
	}
	for name := range m.wanted {
		flags := map[string]string{"running": "", "rebuilding": "--network none --storage ephemeral"}[name]
		m.create(t, name, flags)
		m.Sh(t, "bulkhead exec %[1]s -- sh -c 'echo marker-%[1]s >marker; sync'", name)
	}
	m.Sh(t, "bulkhead pause paused; bulkhead stop stopped")
	m.settled(t)
}

// settled only watches, until each sandbox is as wanted. Then it reads the markers and checks the store.
func (m *machine) settled(t *testing.T) {
	t.Helper()
	began := time.Now()
	m.AwaitFor(t, guest.Patience/2, "each sandbox is in its wanted state", func() error {
		out := m.Try(t, "bulkhead ls -o json")
		if out.Code != 0 {
			return fmt.Errorf("%s", out)
		}
		states := map[string]proto.State{}
		for _, box := range harness.JSON[[]proto.Sandbox](t, out) {
			states[box.Name] = box.State
		}
		for name, want := range m.wanted {
			if states[name] != want {
				return fmt.Errorf("they are %v", states)
			}
		}
		if backups := m.Sh(t, "docker ps -aq --filter name=-backup-"); backups != "" {
			return fmt.Errorf("a backup container is left: %s", backups)
		}
		return nil
	})
	t.Logf("as wanted after %s: %v", time.Since(began).Round(time.Second), m.wanted)
	for _, name := range slices.Sorted(maps.Keys(m.wanted)) {
		read := "bulkhead exec %s -- cat marker"
		if m.wanted[name] != proto.StateRunning {
			read = "bulkhead backup %s - | tar -xO --wildcards '*marker'"
		}
		if marker := m.Sh(t, read, name); marker != "marker-"+name {
			t.Errorf("the marker of %s is %q", name, marker)
		}
	}
	verdict := m.Sh(t, `cd /var/lib/bulkhead; for store in *.db; do runuser -u bulkhead -- sqlite3 -readonly "$store" 'PRAGMA integrity_check'; done | sort -u`)
	if verdict != "ok" {
		t.Errorf("the store's integrity check says %q", verdict)
	}
}

func (m *machine) now(t *testing.T) time.Time {
	t.Helper()
	return time.Unix(harness.Must(strconv.ParseInt(m.Sh(t, "%s", "date +%s"), 10, 64))(t), 0)
}

func (m *machine) powerCut(t *testing.T) {
	began := m.now(t)
	// Freezing the supervisor once the old container is parked holds the rebuild open for the cut.
	containers := m.Sh(t, `
		supervisor=$(%s)
		exec 3< <(docker events --since %d --filter event=rename)
		bulkhead rebuild --yes --no-wait rebuilding >&2
		read -r <&3
		bulkhead create acknowledged --image %s --network none --no-wait >&2
		kill -STOP $supervisor
		docker ps -a --format '{{.Names}} {{.State}}'`, mainPID, began.Unix(), m.image)
	m.CutPower()
	t.Logf("the power went with these containers:\n%s", containers)
	m.PowerOn(t)
	if !strings.Contains(containers, "rebuilding-backup-") {
		t.Error("the rebuild was not under way")
	}

	m.Await(t, "the acknowledged create is carried out", func() error {
		switch status := m.status(t, "acknowledged"); status.State {
		case proto.StateRunning:
			return nil
		case proto.StateFailed:
			t.Fatalf("it failed: %+v", status.StateReason)
		}
		return fmt.Errorf("%s", m.Try(t, "bulkhead status acknowledged"))
	})
	m.settled(t)
	m.diagnosed(t, "running", proto.CauseHostReboot, began.Add(-time.Minute))
	m.Sh(t, "bulkhead exec acknowledged -- true; bulkhead rm --yes acknowledged")
}

// powerCutAfterCopies cuts the power as soon as a copy has become the only one.
func (m *machine) powerCutAfterCopies(t *testing.T) {
	m.Sh(t, `bulkhead backup running running.tar
		bulkhead exec running -- sh -c 'rm marker; sync'
		bulkhead rebuild --yes rebuilding
		bulkhead restore --yes running running.tar
		bulkhead backup running saved.tar`)
	m.CutPower()
	m.PowerOn(t)
	m.settled(t)
	m.Sh(t, "tar -tf saved.tar ./marker")
}

func (m *machine) cleanReboot(t *testing.T) {
	began := m.now(t)
	m.Reboot(t)
	m.settled(t)
	m.diagnosed(t, "running", proto.CauseHostReboot, began)
}

func (m *machine) dockerRestart(t *testing.T) {
	began, supervisor := m.now(t), m.Sh(t, mainPID)
	m.Sh(t, "systemctl restart docker")
	m.diagnosed(t, "running", proto.CauseEngineRestart, began)
	m.settled(t)
	if m.Sh(t, mainPID) != supervisor {
		t.Error("the supervisor did not outlive Docker")
	}
}

// undisturbed checks that a command and every container run on through what replaces the supervisor.
func (m *machine) undisturbed(t *testing.T, replace func(supervisor string)) {
	t.Helper()
	job := harness.JSON[proto.Command](t, m.Try(t, "bulkhead exec -o json --detach running -- sleep 9000"))
	supervisor, before := m.Sh(t, mainPID), m.Sh(t, starts)
	replace(supervisor)
	m.Await(t, "a new supervisor is up", func() error {
		if pid := m.Sh(t, mainPID); pid == supervisor || m.Try(t, "systemctl is-active bulkhead").Code != 0 {
			return fmt.Errorf("the main process is %s", pid)
		}
		return nil
	})
	m.settled(t)
	if after := m.Sh(t, starts); after != before {
		t.Errorf("containers were restarted:\n%s\nthen:\n%s", before, after)
	}
	m.Sh(t, "bulkhead exec running -- pidof sleep; bulkhead kill running %s", job.ID)
}

func (m *machine) watchdog(t *testing.T) {
	m.undisturbed(t, func(supervisor string) { m.Sh(t, "kill -STOP %s", supervisor) })
	t.Log(m.Sh(t, "journalctl -b -u bulkhead -o cat | grep -i 'watchdog timeout'"))
}

func (m *machine) upgrade(t *testing.T) {
	m.undisturbed(t, func(string) { m.Sh(t, "dpkg -i bulkhead.deb") })
	t.Logf("the journal ends:\n%s", m.Sh(t, "journalctl -b -u bulkhead -n 12 --no-pager"))
}

func (m *machine) removal(t *testing.T) {
	m.undisturbed(t, func(string) {
		m.Sh(t, `dpkg --purge bulkhead
			test ! -e /usr/bin/bulkhead-supervisor
			test -z "$(pgrep -u bulkhead)"
			dpkg -i bulkhead.deb`)
	})
	if history := m.Sh(t, "bulkhead history running -o json"); !strings.Contains(history, "marker-running") {
		t.Errorf("the history from before the removal is gone: %.500s", history)
	}
}
