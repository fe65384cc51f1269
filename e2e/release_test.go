package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/moby/moby/api/types/container"
	docker "github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var newRelease = flag.String("release", "", "first save what this checkout leaves on a host, as testdata/releases/`VERSION`")

const (
	releasesDir  = "testdata/releases"
	releaseImage = "example/busybox:1"
)

// TestEarlierReleases upgrades from each release: its state directory must give the
// answers that it gave then, its containers must run under today's programs, and its
// settings must still be read.
func TestEarlierReleases(t *testing.T) {
	t.Parallel()
	if *newRelease != "" {
		saveRelease(t, filepath.Join(releasesDir, *newRelease))
	}
	releases := harness.Must(filepath.Glob(releasesDir + "/*/state"))(t)
	if len(releases) == 0 {
		t.Fatal("no release is saved")
	}
	for _, state := range releases {
		dir := filepath.Dir(state)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var then answers
			readJSON(t, filepath.Join(dir, "answers.json"), &then)
			host, sup := restoreRelease(t, dir)
			expectSameAnswers(t, dir, answersOf(t, sup, then.Until))
			host.StartEngine(t)
			if features := readFeatures(t, dir); features != nil {
				features.expectToWork(t, sup, dir)
			}
			expectStoryGoesOn(t, sup, dir)
			harness.Run(t, exec.Command(harness.Program(t, rig.Supervisor), "--check", "--config", filepath.Join(dir, "config.toml"))).OK(t)
		})
	}
}

// releaseHost has a supervisor with the packaged service's paths, so that none of this machine's is saved.
func releaseHost(t *testing.T) (*harness.Host, *harness.Supervisor) {
	host := harness.StartHost(t)
	host.Docker(t, "tag", host.Image(t, harness.Busybox), releaseImage)
	sup := harness.NewSupervisor(t, harness.Options{Host: host, Env: []string{"TZ=UTC"}, Config: `
		lifecycle = { retention = "3650d", crash_limit = 2 }
		history.retention = "3650d"
		recorder.log_retention = "3650d"`})
	sup.Namespace, sup.StateDir, sup.RunDir = "default", "/var/lib/bulkhead", "/run/bulkhead/default"
	return host, sup
}

// tellStory leaves a sandbox in each lasting state, named after it.
func tellStory(t *testing.T, sup *harness.Supervisor) {
	ctx := harness.Context(t)
	create := func(spec proto.Spec) *harness.Sandbox {
		spec.Image = releaseImage
		return sup.Create(t, harness.Busybox, spec)
	}
	running := create(proto.Spec{
		Name: "running", Env: map[string]string{"KEY": "value"}, Labels: map[string]string{"team": "rl"}, User: "1000:1000",
		Limits: proto.Limits{Memory: 64 << 20, CPUs: 0.5, PIDs: 128, Disk: 1 << 30}, Tmpfs: []proto.Tmpfs{{Path: "/scratch", Size: 1 << 20}},
		Command: []string{"sh", "-c", "echo serving; exec sleep 1d"}, IdleTimeout: proto.MillisOf(time.Hour),
	})
	harness.Must(running.WriteFile(ctx, proto.FileQuery{Path: "greet", Mode: "0755"}, strings.NewReader("#!/bin/sh\necho $WORD $KEY\n")))(t)
	running.Do(t, proto.ExecRequest{ID: "greeting", Argv: []string{"./greet"}, Env: map[string]string{"WORD": "grüß"}})
	running.Do(t, proto.ExecRequest{Session: "shell", Script: "cd /scratch; pwd; false"})
	running.Do(t, proto.ExecRequest{ID: "hog", Argv: []string{"dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"}})
	sup.Docker(t, "kill", running.Container(t))
	awaitRestarts(t, running, 1)

	paused := create(proto.Spec{Name: "paused", Storage: proto.StorageEphemeral})
	harness.Must(paused.Rebuild(ctx, proto.RebuildRequest{Limits: proto.Limits{Memory: 128 << 20}}))(t)
	harness.Must(paused.Pause(ctx))(t)
	harness.Must(create(proto.Spec{Name: "stopped", HealthCommand: "true", TTL: proto.MillisOf(time.Hour)}).Stop(ctx))(t)

	quarantined := create(proto.Spec{Name: "quarantined"})
	sup.Docker(t, "kill", quarantined.Container(t))
	awaitRestarts(t, quarantined, 1)
	sup.Docker(t, "kill", quarantined.Container(t))
	quarantined.AwaitState(t, proto.StateQuarantined)

	missing := create(proto.Spec{Name: "missing", Recover: proto.RecoverManual})
	sup.Docker(t, "rm", "--force", missing.Container(t))
	missing.AwaitState(t, proto.StateMissing)

	deleted := create(proto.Spec{Name: "deleted"})
	deleted.Sh(t, "echo last words")
	if _, err := deleted.Rebuild(ctx, proto.RebuildRequest{Limits: proto.Limits{CPUs: 10_000}}); err == nil {
		t.Fatal("the story needs an operation that fails")
	}
	harness.Must(deleted.Delete(ctx))(t)
}

// expectStoryGoesOn holds a supervisor on a restored host to what tellStory did.
func expectStoryGoesOn(t *testing.T, sup *harness.Supervisor, dir string) {
	for _, state := range []proto.State{proto.StateRunning, proto.StatePaused, proto.StateStopped, proto.StateQuarantined, proto.StateMissing, proto.StateDeleted} {
		sup.Sandbox(t, string(state)).AwaitState(t, state)
	}
	running := sup.Sandbox(t, "running")
	if got := running.Sh(t, "echo $KEY; id -u"); got != "value\n1000\n" || running.Info(t).Restarts != 2 {
		t.Errorf("the container that was running gives %q, and is %+v", got, running.Info(t))
	}
	export := harness.Must(os.Open(filepath.Join(dir, "history.jsonl")))(t)
	defer export.Close()
	replay := harness.Must(sup.Client.Replay(harness.Context(t), export, proto.ReplayQuery{Into: "replayed", Until: "greeting"}))(t)
	if got := sup.Sandbox(t, "replayed").Sh(t, "WORD=again ./greet"); got != "again value\n" || len(replay.Steps) != 2 || replay.FirstDifference != nil {
		t.Errorf("the exported history gave %q and %+v", got, replay)
	}

	t.Log("its containers alone give the settings back")
	specs := map[string]proto.Spec{"running": {}, "paused": {}, "stopped": {}}
	if features := readFeatures(t, dir); features != nil {
		specs["task"], specs[features.Fork], specs[features.Taken] = proto.Spec{}, proto.Spec{}, proto.Spec{}
	}
	for name := range specs {
		specs[name] = sup.Sandbox(t, name).Info(t).Spec
	}
	sup.Stop(t)
	sup.Options.Host.Sh(t, "rm "+sup.StateDir+"/lifecycle.db*")
	sup.Start(t)
	for name, want := range specs {
		state := proto.State(name)
		if state != proto.StatePaused && state != proto.StateStopped {
			state = proto.StateRunning
		}
		if diff := cmp.Diff(want, sup.Sandbox(t, name).AwaitState(t, state).Spec); diff != "" {
			t.Errorf("%s was adopted with other settings:\n%s", name, diff)
		}
	}
}

// answers are all that the API tells of a state directory, up to a time.
type answers struct {
	Until     time.Time                  `json:"until"`
	Sandboxes map[string]*sandboxAnswers `json:"sandboxes"`
	Snapshots []proto.Snapshot           `json:"snapshots"`
}

type sandboxAnswers struct {
	ID         string               `json:"id"`
	RunID      string               `json:"run_id"`
	CreatedAt  time.Time            `json:"created_at"`
	Spec       proto.Spec           `json:"spec"`
	Container  string               `json:"container"`
	Restarts   int                  `json:"restarts"`
	Operations []*proto.Operation   `json:"operations"`
	Events     []proto.Event        `json:"events"`
	History    []proto.Call         `json:"history"`
	Samples    []proto.Sample       `json:"samples"`
	Logs       []proto.LogMatch     `json:"logs"`
	Uploads    []*proto.Upload      `json:"uploads"`
	Origin     *proto.Origin        `json:"origin"`
	Pool       *proto.Membership    `json:"pool"`
	Network    []proto.NetworkEntry `json:"network"`
	Peak       proto.PeakUse        `json:"peak"`
}

func answersOf(t *testing.T, sup *harness.Supervisor, until time.Time) answers {
	all, ctx, past := answers{Until: until, Sandboxes: map[string]*sandboxAnswers{}}, harness.Context(t), proto.TimelineQuery{Until: until}
	for _, s := range harness.Must(sup.Client.Sandboxes(ctx, proto.SandboxQuery{All: true}))(t) {
		box := sup.Client.Sandbox(s.ID)
		a := &sandboxAnswers{
			ID: s.ID, RunID: s.RunID, CreatedAt: s.CreatedAt, Spec: s.Spec, Container: s.Container, Restarts: s.Restarts,
			Events: harness.Must(box.Events(ctx, past))(t), Samples: harness.Must(box.Samples(ctx, past))(t),
			History: harness.Must(box.History(ctx, proto.TimelineQuery{Until: until, WithSecrets: true}))(t),
			Origin:  s.Origin, Pool: s.Pool, Network: harness.Must(box.NetworkLog(ctx))(t),
		}
		for _, event := range a.Events {
			if event.Type == proto.EventOperationStarted {
				a.Operations = append(a.Operations, harness.Must(sup.Client.Operation(ctx, event.Operation.ID, 0))(t))
			}
		}
		for match, err := range box.SearchLogs(ctx, proto.LogQuery{Until: until}) {
			harness.Check(t, err)
			a.Logs = append(a.Logs, match)
		}
		for calls := json.NewDecoder(bytes.NewReader(exportOf(t, sup, s.ID))); calls.More(); {
			var call proto.Call
			if harness.Check(t, calls.Decode(&call)); call.Upload != nil {
				a.Uploads = append(a.Uploads, call.Upload)
			}
		}
		all.Sandboxes[s.Name] = a
	}
	all.Snapshots = harness.Must(sup.Client.Snapshots(ctx))(t)
	for _, row := range harness.Must(sup.Client.Report(ctx, proto.ReportQuery{}))(t).Sandboxes {
		all.Sandboxes[row.Name].Peak = row.Peak
	}
	return all
}

func exportOf(t *testing.T, sup *harness.Supervisor, ref string) []byte {
	export := harness.Must(sup.Client.Sandbox(ref).ExportHistory(harness.Context(t), proto.TimelineQuery{WithSecrets: true}))(t)
	defer export.Close()
	return harness.Must(io.ReadAll(export))(t)
}

// expectSameAnswers compares as JSON, so that a field which was dropped from a type is missed.
func expectSameAnswers(t *testing.T, dir string, now answers) {
	var then, today any
	readJSON(t, filepath.Join(dir, "answers.json"), &then)
	harness.Check(t, json.Unmarshal(harness.Must(json.Marshal(now))(t), &today))
	for _, difference := range differences("answers", then, today) {
		t.Error(difference)
	}
}

// differences lets today have fields that then lacked. A list may have grown too: on a
// machine whose clock is behind the release, what has just happened counts as its past.
func differences(path string, then, today any) (found []string) {
	switch then := then.(type) {
	case map[string]any:
		fields, _ := today.(map[string]any)
		for name, value := range then {
			found = append(found, differences(path+"."+name, value, fields[name])...)
		}
	case []any:
		items, _ := today.([]any)
		for i, value := range then {
			if len(items) == 0 {
				return []string{fmt.Sprintf("%s[%d] is gone", path, i)}
			}
			for len(items) > len(then)-i && differences("", value, items[0]) != nil {
				items = items[1:]
			}
			found, items = append(found, differences(fmt.Sprintf("%s[%d]", path, i), value, items[0])...), items[1:]
		}
	case nil:
	default:
		if then != today {
			found = append(found, fmt.Sprintf("%s was %#v, and is %#v", path, then, today))
		}
	}
	return found
}

// A savedContainer is what it takes to make a container again, without its files.
type savedContainer struct {
	Name       string
	Config     *container.Config
	HostConfig *container.HostConfig
}

func saveRelease(t *testing.T, dir string) {
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatalf("a release that is saved never changes: %v", err)
	}
	shipped := harness.Must(os.ReadFile("../supervisor/packaging/config.toml"))(t)
	settings := regexp.MustCompile(`(?m)^#(\w)|^#.*\n`).ReplaceAll(shipped, []byte("$1"))
	harness.Check(t, os.WriteFile(filepath.Join(dir, "config.toml"), settings, 0o644))

	host, sup := releaseHost(t)
	sup.Start(t)
	tellStory(t, sup)
	saveFeatures(t, sup, dir)
	harness.Check(t, os.WriteFile(filepath.Join(dir, "history.jsonl"), exportOf(t, sup, "running"), 0o644))
	var containers []savedContainer
	for id := range strings.FieldsSeq(host.Docker(t, "ps", "--all", "--quiet")) {
		c := host.Inspect(t, id)
		containers = append(containers, savedContainer{c.Name, c.Config, c.HostConfig})
	}
	writeJSON(t, filepath.Join(dir, "containers.json"), containers)
	sup.Stop(t)
	until := time.Now().UTC()
	host.Sh(t, fmt.Sprintf("cp -r %s %[2]s && rm -r %[2]s/agent %[2]s/reserve %[2]s/workspaces", sup.StateDir, filepath.Join(dir, "state")))
	host.Kill(t)

	_, sup = restoreRelease(t, dir)
	all := answersOf(t, sup, until)
	if a := all.Sandboxes["running"]; len(all.Sandboxes) != 10 || len(all.Sandboxes["task"].Network) == 0 || min(len(a.Operations), len(a.Events), len(a.History), len(a.Samples), len(a.Logs), len(a.Uploads)) == 0 {
		t.Fatalf("a part of the story is missing from %+v", a)
	}
	writeJSON(t, filepath.Join(dir, "answers.json"), all)
}

// restoreRelease returns with a supervisor on the release's state, and the engine still down.
func restoreRelease(t *testing.T, dir string) (*harness.Host, *harness.Supervisor) {
	host, sup := releaseHost(t)
	host.Sh(t, fmt.Sprintf("cp -r %s %[2]s && mkdir %[2]s/agent && touch %[2]s/agent/bulkhead-agent", filepath.Join(dir, "state"), sup.StateDir))
	features := readFeatures(t, dir)
	if features != nil {
		features.restore(t, host)
	}
	var containers []savedContainer
	readJSON(t, filepath.Join(dir, "containers.json"), &containers)
	for _, c := range containers {
		for _, mount := range c.HostConfig.Mounts {
			if strings.HasPrefix(mount.Source, sup.RunDir) {
				host.Sh(t, "mkdir -p "+mount.Source)
			}
		}
		harness.Must(host.Raw.API.ContainerCreate(harness.Context(t), docker.ContainerCreateOptions{Name: c.Name, Config: c.Config, HostConfig: c.HostConfig}))(t)
	}
	if features != nil {
		features.restoreUpdates(t, host)
	}
	host.StopEngine(t)
	sup.Start(t)
	return host, sup
}

func readJSON(t *testing.T, file string, into any) {
	t.Helper()
	harness.Check(t, json.Unmarshal(harness.Must(os.ReadFile(file))(t), into))
}

func writeJSON(t *testing.T, file string, value any) {
	t.Helper()
	harness.Check(t, os.WriteFile(file, append(harness.Must(json.MarshalIndent(value, "", " "))(t), '\n'), 0o644))
}
