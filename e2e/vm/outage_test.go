package vm

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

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
		m.sh(t, "bulkhead exec %[1]s -- sh -c 'echo marker-%[1]s >marker; sync'", name)
	}
	m.sh(t, "bulkhead pause paused; bulkhead stop stopped")
	m.settled(t)
}

// settled only watches, until each sandbox is as wanted. Then it reads the markers and checks the store.
func (m *machine) settled(t *testing.T) {
	t.Helper()
	began := time.Now()
	m.awaitFor(t, patience/2, "each sandbox is in its wanted state", func() error {
		out := m.try(t, "bulkhead ls -o json")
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
		if backups := m.sh(t, "docker ps -aq --filter name=-backup-"); backups != "" {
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
		if marker := m.sh(t, read, name); marker != "marker-"+name {
			t.Errorf("the marker of %s is %q", name, marker)
		}
	}
	verdict := m.sh(t, `cd /var/lib/bulkhead; for store in *.db; do runuser -u bulkhead -- sqlite3 -readonly "$store" 'PRAGMA integrity_check'; done | sort -u`)
	if verdict != "ok" {
		t.Errorf("the store's integrity check says %q", verdict)
	}
}

func (m *machine) now(t *testing.T) time.Time {
	t.Helper()
	return time.Unix(harness.Must(strconv.ParseInt(m.sh(t, "%s", "date +%s"), 10, 64))(t), 0)
}

func (m *machine) powerCut(t *testing.T) {
	began := m.now(t)
	// Freezing the supervisor once the old container is parked holds the rebuild open for the cut.
	containers := m.sh(t, `
		supervisor=$(%s)
		exec 3< <(docker events --since %d --filter event=rename)
		bulkhead rebuild --yes --no-wait rebuilding >&2
		read -r <&3
		bulkhead create acknowledged --image %s --network none --no-wait >&2
		kill -STOP $supervisor
		docker ps -a --format '{{.Names}} {{.State}}'`, mainPID, began.Unix(), m.image)
	m.cutPower()
	t.Logf("the power went with these containers:\n%s", containers)
	m.powerOn(t)
	if !strings.Contains(containers, "rebuilding-backup-") {
		t.Error("the rebuild was not under way")
	}

	m.await(t, "the acknowledged create is carried out", func() error {
		switch status := m.status(t, "acknowledged"); status.State {
		case proto.StateRunning:
			return nil
		case proto.StateFailed:
			t.Fatalf("it failed: %+v", status.StateReason)
		}
		return fmt.Errorf("%s", m.try(t, "bulkhead status acknowledged"))
	})
	m.settled(t)
	m.diagnosed(t, "running", proto.CauseHostReboot, began.Add(-time.Minute))
	m.sh(t, "bulkhead exec acknowledged -- true; bulkhead rm --yes acknowledged")
}

// powerCutAfterCopies cuts the power as soon as a copy has become the only one.
func (m *machine) powerCutAfterCopies(t *testing.T) {
	m.sh(t, `bulkhead backup running running.tar
		bulkhead exec running -- sh -c 'rm marker; sync'
		bulkhead rebuild --yes rebuilding
		bulkhead restore --yes running running.tar
		bulkhead backup running saved.tar`)
	m.cutPower()
	m.powerOn(t)
	m.settled(t)
	m.sh(t, "tar -tf saved.tar ./marker")
}

func (m *machine) cleanReboot(t *testing.T) {
	began := m.now(t)
	m.reboot(t)
	m.settled(t)
	m.diagnosed(t, "running", proto.CauseHostReboot, began)
}

func (m *machine) dockerRestart(t *testing.T) {
	began, supervisor := m.now(t), m.sh(t, mainPID)
	m.sh(t, "systemctl restart docker")
	m.diagnosed(t, "running", proto.CauseEngineRestart, began)
	m.settled(t)
	if m.sh(t, mainPID) != supervisor {
		t.Error("the supervisor did not outlive Docker")
	}
}

// undisturbed checks that a command and every container run on through what replaces the supervisor.
func (m *machine) undisturbed(t *testing.T, replace func(supervisor string)) {
	t.Helper()
	job := harness.JSON[proto.Command](t, m.try(t, "bulkhead exec -o json --detach running -- sleep 9000"))
	supervisor, before := m.sh(t, mainPID), m.sh(t, starts)
	replace(supervisor)
	m.await(t, "a new supervisor is up", func() error {
		if pid := m.sh(t, mainPID); pid == supervisor || m.try(t, "systemctl is-active bulkhead").Code != 0 {
			return fmt.Errorf("the main process is %s", pid)
		}
		return nil
	})
	m.settled(t)
	if after := m.sh(t, starts); after != before {
		t.Errorf("containers were restarted:\n%s\nthen:\n%s", before, after)
	}
	m.sh(t, "bulkhead exec running -- pidof sleep; bulkhead kill running %s", job.ID)
}

func (m *machine) watchdog(t *testing.T) {
	m.undisturbed(t, func(supervisor string) { m.sh(t, "kill -STOP %s", supervisor) })
	t.Log(m.sh(t, "journalctl -b -u bulkhead -o cat | grep -i 'watchdog timeout'"))
}

func (m *machine) upgrade(t *testing.T) {
	m.undisturbed(t, func(string) { m.sh(t, "dpkg -i bulkhead.deb") })
	t.Logf("the journal ends:\n%s", m.sh(t, "journalctl -b -u bulkhead -n 12 --no-pager"))
}

func (m *machine) removal(t *testing.T) {
	m.undisturbed(t, func(string) {
		m.sh(t, `dpkg --purge bulkhead
			test ! -e /usr/bin/bulkhead-supervisor
			test -z "$(pgrep -u bulkhead)"
			dpkg -i bulkhead.deb`)
	})
	if history := m.sh(t, "bulkhead history running -o json"); !strings.Contains(history, "marker-running") {
		t.Errorf("the history from before the removal is gone: %.500s", history)
	}
}
