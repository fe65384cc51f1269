package docker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	imagespec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

func TestIdentifyNeedsLabelsAndName(t *testing.T) {
	n := names{namespace: "ns"}
	for _, c := range []struct {
		name   string
		labels map[string]string
		want   string
	}{
		{"/bulkhead.ns.box", n.labels("box"), "primary"},
		{"/bulkhead.ns.box-backup-17", n.labels("box"), "backup 17"},
		{"/bulkhead.ns.box-backup-17", n.labels("box-backup-17"), "primary"},
		{"/bulkhead.ns.box-backup-", n.labels("box"), "not ours"},
		{"/bulkhead.ns.box-backup-x-17", n.labels("box"), "not ours"},
		{"/bulkhead.ns.box2", n.labels("box"), "not ours"},
		{"/run_from_a_commit", n.labels("box"), "not ours"},
		{"/bulkhead.ns.box", names{namespace: "other"}.labels("box"), "not ours"},
		{"/bulkhead.ns.box", nil, "not ours"},
	} {
		got := "not ours"
		if _, at, ours := n.identify(c.name, c.labels); ours && at.IsZero() {
			got = "primary"
		} else if ours {
			got = fmt.Sprint("backup ", at.Unix())
		}
		if got != c.want {
			t.Errorf("%s with %v is %s, want %s", c.name, c.labels, got, c.want)
		}
	}
}

func TestSettingsComeBackFromTheContainer(t *testing.T) {
	want := driver.Settings{ID: "id", RunID: "run", Operation: "op", CreatedAt: time.Unix(1e9, 0), Spec: proto.Spec{
		Name: "box", Image: "image", Limits: proto.Limits{Memory: 1 << 30}, TTL: 5, Labels: map[string]string{"team": "a"},
		Env: map[string]string{"KEY": "secret=1", "EMPTY": ""}, Command: []string{"git", "--", "secret"}, HealthCommand: "curl secret",
	}}
	config := names{namespace: "ns"}.containerConfig(want, imageInfo{})
	config.Env = append(config.Env, "PATH=/from/the/image")
	if diff := cmp.Diff(want, settingsOf("box", config)); diff != "" {
		t.Error(diff)
	}
	if labels := fmt.Sprint(config.Labels); strings.Contains(labels, "secret") {
		t.Errorf("a secret is in the labels: %s", labels)
	}
}

func TestTheImagesCommandIsJoinedAsDockerJoinsIt(t *testing.T) {
	for _, c := range []struct{ entrypoint, cmd, given, want string }{
		{"start --", "serve 80", "", "start -- serve 80"},
		{"start", "serve 80", "test", "start test"},
		{"start", "", "", "start"},
		{"", "serve", "", "serve"},
		{"", "serve", "test", "test"},
		{"", "", "", ""},
	} {
		var image imageInfo
		image.Entrypoint, image.Cmd = strings.Fields(c.entrypoint), strings.Fields(c.cmd)
		config := names{}.containerConfig(driver.Settings{Spec: proto.Spec{ImageCommand: true, Command: strings.Fields(c.given)}}, image)
		_, main, _ := strings.Cut(strings.Join(config.Cmd, " "), " -- ")
		// An adopted sandbox must not get the entrypoint twice when it is rebuilt.
		if adopted := strings.Join(settingsOf("box", config).Spec.Command, " "); main != c.want || adopted != c.given {
			t.Errorf("%+v runs %q, and is adopted with %q", c, main, adopted)
		}
	}
}

func TestAHealthcheckBecomesShellText(t *testing.T) {
	for want, test := range map[string][]string{
		"":               {"NONE"},
		"test -e 'a b'":  {"CMD", "test", "-e", "a b"},
		"curl x || exit": {"CMD-SHELL", "curl x || exit"},
	} {
		var image imageInfo
		image.Healthcheck = &imagespec.HealthcheckConfig{Test: test}
		if got := image.healthCommand(); got != want {
			t.Errorf("%q gave %q", test, got)
		}
	}
}

func TestJudge(t *testing.T) {
	// Each run starts at second 100 and ends at second 1000.
	at := func(second int64) time.Time { return time.Unix(second, 0).UTC() }
	stopped := history{signal: driver.StopSignal, signaledAt: at(999), stopAskedAt: at(999), diedAt: at(1000)}
	for name, c := range map[string]struct {
		ending
		code    int
		oomFlag bool
		want    driver.End
	}{
		"kill":                  {ending{history: history{signal: 9, signaledAt: at(1000), diedAt: at(1000)}}, 137, false, driver.End{Signal: 9}},
		"kill just after OOM":   {ending{history: history{signal: 9, signaledAt: at(1000), oomAt: at(999), diedAt: at(1000)}}, 137, true, driver.End{Signal: 9}},
		"OOM":                   {ending{history: history{oomAt: at(999), diedAt: at(1000)}}, 137, true, driver.End{OOM: true, Unasked: true}},
		"OOM, event late":       {ending{history: history{diedAt: at(1000)}}, 137, true, driver.End{OOM: true, Unasked: true}},
		"OOM with no limit":     {ending{unlimited: true, history: history{oomAt: at(999), diedAt: at(1000)}}, 137, true, driver.End{OOM: true, OOMSource: driver.OOMOfHost, Unasked: true}},
		"only the kernel tells": {ending{oomKill: oomKill{at(999), driver.OOMOfHost}, history: history{diedAt: at(1000)}}, 137, false, driver.End{OOM: true, OOMSource: driver.OOMOfHost, Unasked: true}},
		"an earlier run's OOM":  {ending{oomKill: oomKill{at(99), driver.OOMOfHost}, history: history{diedAt: at(1000)}}, 137, false, driver.End{Unasked: true}},
		"old OOM":               {ending{history: history{oomAt: at(500), diedAt: at(1000)}}, 137, true, driver.End{Unasked: true}},
		"flag with no events":   {ending{}, 137, true, driver.End{}},
		"old ignored signal":    {ending{history: history{signal: 1, signaledAt: at(500), diedAt: at(1000)}}, 2, false, driver.End{Unasked: true}},
		"stop of an older run":  {ending{history: history{stopAskedAt: at(99), diedAt: at(1000)}}, 2, false, driver.End{Unasked: true}},
		"stop":                  {ending{history: stopped, engineStartedAt: at(5)}, 0, false, driver.End{Stopped: true, Signal: 37}},
		"stop, engine lost":     {ending{history: stopped, engineLostAt: at(1001)}, 0, false, driver.End{Stopped: true, Signal: 37, EngineRestarted: true}},
		"stop, lost much later": {ending{history: stopped, engineLostAt: at(5000)}, 0, false, driver.End{Stopped: true, Signal: 37}},
		"engine restart unseen": {ending{engineStartedAt: at(1003)}, 0, false, driver.End{EngineRestarted: true}},
		"engine killed":         {ending{hostBootedAt: at(1)}, 255, false, driver.End{EngineRestarted: true}},
		"power cut":             {ending{hostBootedAt: at(990)}, 255, false, driver.End{HostRebooted: true, EngineRestarted: true}},
		"terse kill":            {ending{daemonless: true, terseEvents: true, history: history{signaledAt: at(1000)}}, 137, true, driver.End{Signal: 9}},
		"terse stop":            {ending{daemonless: true, terseEvents: true, engineLostAt: at(1001)}, 0, false, driver.End{}},
		"terse, old flag":       {ending{daemonless: true, terseEvents: true, kernelLogRead: true}, 137, true, driver.End{Unasked: true}},
		"terse, only the flag":  {ending{daemonless: true, terseEvents: true}, 137, true, driver.End{OOM: true, Unasked: true}},
		"crash, then reboot":    {ending{hostBootedAt: at(2000), engineStartedAt: at(2010)}, 2, false, driver.End{}},
	} {
		c.state = container.State{StartedAt: at(100).Format(time.RFC3339), FinishedAt: at(1000).Format(time.RFC3339), ExitCode: c.code, OOMKilled: c.oomFlag}
		c.want.At, c.want.ExitCode = at(1000), c.code
		if diff := cmp.Diff(c.want, *c.judge()); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestTheCacheDropsWhatAnEventMakesStale(t *testing.T) {
	summary := container.Summary{ID: "id", Names: []string{"/name"}, State: container.StateRunning}
	event := events.Message{Action: events.ActionStart, Actor: events.Actor{ID: "id"}}
	for name, c := range map[string]struct {
		during, after func(*eventCache)
		kept          bool
	}{
		"nothing":             {kept: true},
		"another's event":     {after: func(m *eventCache) { m.note(events.Message{Actor: events.Actor{ID: "other"}}) }, kept: true},
		"a list with it":      {after: func(m *eventCache) { m.retain([]container.Summary{summary}, m.now()) }, kept: true},
		"a list without it":   {after: func(m *eventCache) { m.retain(nil, m.now()) }},
		"an event":            {after: func(m *eventCache) { m.note(event) }},
		"an event meanwhile":  {during: func(m *eventCache) { m.note(event) }},
		"a break in watching": {after: func(m *eventCache) { m.setWatching(false); m.setWatching(true) }},
	} {
		m := newEventCache()
		m.setWatching(true)
		before := m.now()
		if c.during != nil {
			c.during(m)
		}
		m.keep(&driver.Container{Ref: driver.Ref{ID: "id"}, Name: "name"}, summary.State, before)
		if c.after != nil {
			c.after(m)
		}
		if kept := m.unchanged(summary) != nil; kept != c.kept {
			t.Errorf("after %s, kept is %v", name, kept)
		}
	}
}

func TestTreeSizeCountsBlocksOnce(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	content := []byte(strings.Repeat("x", 1<<20))
	for _, err := range []error{
		os.WriteFile(filepath.Join(dir, "file"), content, 0o600),
		os.Link(filepath.Join(dir, "file"), filepath.Join(dir, "again")),
		os.WriteFile(filepath.Join(dir, "sparse"), nil, 0o600),
		os.Truncate(filepath.Join(dir, "sparse"), 1<<30),
		os.WriteFile(filepath.Join(outside, "file"), content, 0o600),
		os.Symlink(outside, filepath.Join(dir, "out")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if size, err := treeSize(t.Context(), dir); err != nil || size>>20 != 1 {
		t.Errorf("got %d, %v; want a little over 1 MiB", size, err)
	}
}

func TestAStartThatTheEngineLeftHalfDoneIsToldApart(t *testing.T) {
	for refusal, wedged := range map[string]bool{
		"task 2a7355: already exists":                             true,
		"endpoint with name box already exists in network bridge": false,
	} {
		if err := explainStart(proto.CodeStartFailed.Errorf("cannot start the container: %s", refusal)); errors.Is(err, driver.ErrWedged) != wedged {
			t.Errorf("%q gave %v", refusal, err)
		}
	}
}
