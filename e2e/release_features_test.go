package e2e

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/moby/moby/api/types/container"
	docker "github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// This file is the part of a saved release that 0.1.0 lacks: snapshots, pools, rules, sessions, updates and E2B's records.

const (
	featuresFile = "features.json"
	updatedLabel = "bulkhead.updated-container"
	backupFile   = "backup.tar"
	describeWork = "cat file; readlink link; stat -c '%n %F %u:%g %h' file pipe"
	describedAs  = "kept\nfile\nfile regular file 7:8 2\npipe fifo 0:0 1\n"
)

// savedFeatures is what the engine keeps of those, without any file, and what a client was told.
type savedFeatures struct {
	Images  []savedImage
	Volumes []docker.VolumeCreateOptions
	Fork    string
	Taken   string
	E2B     e2bSandbox
}

type savedImage struct {
	Tags   []string
	Labels map[string]string
}

type e2bSandbox struct {
	SandboxID, TemplateID, EnvdAccessToken string
}

var releaseTake = proto.TakeRequest{ID: "episode", Labels: map[string]string{"run": "pool"}}

func saveFeatures(t *testing.T, sup *harness.Supervisor, dir string) {
	ctx, engine := harness.Context(t), sup.Options.Host.Raw.API
	task := sup.Create(t, harness.Busybox, proto.Spec{
		Name: "task", Image: releaseImage, Workspace: "/testbed", Allow: []string{"mirror.example.com"}, Limits: proto.Limits{Shm: 1 << 20},
	})
	harness.Must(task.Update(ctx, proto.UpdateRequest{Limits: proto.Limits{Memory: 96 << 20}, Labels: map[string]string{"run": "42"}}))(t)
	harness.Must(task.CreateSession(ctx, proto.SessionRequest{Name: "dev", Env: map[string]string{"WORD": "session"}, NoTerminal: new(true)}))(t)
	task.Sh(t, "echo kept > file; chown 7:8 file; ln file twin; ln -s file link; mkfifo pipe")
	task.Do(t, proto.ExecRequest{ID: "private", Script: "echo unrecorded", NoRecord: true})
	task.Run(t, "wget", "http://other.example.com/")
	backup := harness.Must(task.Backup(ctx))(t)
	defer backup.Close()
	harness.Check(t, os.WriteFile(filepath.Join(dir, backupFile), harness.Must(io.ReadAll(backup))(t), 0o644))
	harness.Must(task.Snapshot(ctx, "prepared"))(t)

	saved := savedFeatures{Fork: harness.Must(task.Fork(ctx, proto.ForkRequest{ID: "group"}))(t)[0].Name}
	saved.E2B = harness.CallE2B[e2bSandbox](t, sup, "POST", "/sandboxes", `{"templateID":"`+releaseImage+`","metadata":{"run":"e2b"},"timeout":3600}`)
	harness.CallE2B[struct{}](t, sup, "POST", "/sandboxes/"+saved.E2B.SandboxID+"/snapshots", `{"name":"template"}`)
	harness.CallE2B[struct{}](t, sup, "POST", "/sandboxes/"+saved.E2B.SandboxID+"/pause", `{}`)
	sup.CLI(t, "pool", "create", "warm", "--size", "1", "--image", releaseImage, "--network", "none").OK(t)
	saved.Taken = harness.Must(sup.Client.Take(ctx, "warm", releaseTake))(t).Name
	harness.Eventually(t, "the pool to refill", func() error {
		if pool, err := sup.Client.Pool(ctx, "warm"); err != nil || pool.Ready == 0 {
			return proto.CodeBusy.Errorf("it is %+v: %v", pool, err)
		}
		return nil
	})

	for _, image := range harness.Must(engine.ImageList(ctx, docker.ImageListOptions{}))(t).Items {
		if len(image.Labels) > 0 {
			saved.Images = append(saved.Images, savedImage{image.RepoTags, image.Labels})
		}
	}
	for _, volume := range harness.Must(engine.VolumeList(ctx, docker.VolumeListOptions{}))(t).Items {
		saved.Volumes = append(saved.Volumes, docker.VolumeCreateOptions{Name: volume.Name, Labels: volume.Labels})
	}
	writeJSON(t, filepath.Join(dir, featuresFile), saved)
}

// readFeatures returns nil for release 0.1.0.
func readFeatures(t *testing.T, dir string) (saved *savedFeatures) {
	if filepath.Base(dir) != "0.1.0" {
		readJSON(t, filepath.Join(dir, featuresFile), &saved)
	}
	return saved
}

// restore makes the volumes again, and each snapshot's image with the files of the release's image.
func (saved *savedFeatures) restore(t *testing.T, host *harness.Host) {
	ctx, engine := harness.Context(t), host.Raw.API
	for _, volume := range saved.Volumes {
		if volume.Labels[updatedLabel] == "" {
			harness.Must(engine.VolumeCreate(ctx, volume))(t)
		}
	}
	const source, addE2BUser = "source", "echo user:x:1000:1000::/home/user:/bin/sh >> /etc/passwd"
	host.Docker(t, "run", "--name", source, "--network", "none", releaseImage, "sh", "-c", addE2BUser)
	for _, image := range saved.Images {
		made := harness.Must(engine.ContainerCommit(ctx, source, docker.ContainerCommitOptions{Config: &container.Config{Labels: image.Labels}}))(t)
		for _, tag := range image.Tags {
			host.Docker(t, "tag", made.ID, tag)
		}
	}
	host.Docker(t, "rm", source)
}

// restoreUpdates makes the volumes that name a container by its id, which a restored one has anew.
func (saved *savedFeatures) restoreUpdates(t *testing.T, host *harness.Host) {
	for _, volume := range saved.Volumes {
		if volume.Labels[updatedLabel] != "" {
			volume.Labels[updatedLabel] = host.Inspect(t, "bulkhead.default."+volume.Labels["bulkhead.sandbox"]).ID
			harness.Must(host.Raw.API.VolumeCreate(harness.Context(t), volume))(t)
		}
	}
}

// expectToWork holds a supervisor on a restored host to what saveFeatures did.
func (saved *savedFeatures) expectToWork(t *testing.T, sup *harness.Supervisor, dir string) {
	ctx, task := harness.Context(t), sup.Sandbox(t, "task")
	task.AwaitState(t, proto.StateRunning)
	backup := harness.Must(os.Open(filepath.Join(dir, backupFile)))(t)
	defer backup.Close()
	harness.Check(t, task.Restore(ctx, backup))
	sup.Sandbox(t, saved.Fork).AwaitState(t, proto.StateRunning)
	sup.CLI(t, "create", "later", "--from", "prepared").OK(t)
	_, reused := task.Exec(ctx, proto.ExecRequest{ID: "private", Script: "echo other"})
	for what, pair := range map[string][2]any{
		"the backup":      {task.Sh(t, "cd /testbed; "+describeWork), describedAs},
		"the session":     {task.Do(t, proto.ExecRequest{Session: "dev", Script: "echo $WORD"}).Stdout, "session\n"},
		"a used id":       {proto.ErrorOf(reused).Code, proto.CodeCommandConflict},
		"the rules":       {task.Run(t, "wget", "http://other.example.com/").Fault, proto.FaultWorkload},
		"the snapshot":    {sup.Sandbox(t, "later").Info(t).Resources.Memory, int64(96 << 20)},
		"a repeated fork": {harness.Must(task.Fork(ctx, proto.ForkRequest{ID: "group"}))(t)[0].Name, saved.Fork},
		"a repeated take": {harness.Must(sup.Client.Take(ctx, "warm", releaseTake))(t).Name, saved.Taken},
		"E2B's sandbox":   {harness.CallE2B[e2bSandbox](t, sup, "GET", "/sandboxes/"+saved.E2B.SandboxID, ""), saved.E2B},
		"E2B's template":  {harness.CallE2B[e2bSandbox](t, sup, "POST", "/sandboxes", `{"templateID":"template"}`).SandboxID != "", true},
	} {
		if diff := cmp.Diff(pair[1], pair[0]); diff != "" {
			t.Errorf("%s (-want +got):\n%s", what, diff)
		}
	}
}
