package bench

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	docker "github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An episode makes a sandbox from a prepared state, uploads two files, runs 20 commands and removes the sandbox.
const (
	episodesAtOnce  = 16
	episodesInRound = 32
	episodeCommands = 20
	episodeScript   = "wc -c < /workspace/upload0"
	uploadSize      = 16 << 10
)

var (
	episodeUploads = []string{"upload0", "upload1"}
	uploadContent  = strings.Repeat("x", uploadSize)
)

func benchTraining(b *testing.B) {
	sup := harness.StartSupervisor(b, harness.Options{})
	prepared := sup.Create(b, floorImage(b), proto.Spec{Storage: proto.StorageEphemeral})
	prepared.Sh(b, "cp -r /etc /workspace/repository")
	harness.Must(prepared.Snapshot(harness.Context(b), "task"))(b)
	image := harness.Name("task")
	harness.Must(prepared.Commit(harness.Context(b), image))(b)
	defer sup.Docker(b, "rmi", image)

	t := race(3, inEpisodes(b, func(ctx context.Context) error { return episodeByDocker(ctx, sup.Raw.API, image) }),
		inEpisodes(b, func(ctx context.Context) error { return episode(ctx, sup) }))
	perMinute := func(d time.Duration) string { return fmt.Sprintf("%.0f/min", episodesInRound/d.Minutes()) }
	gain := t[0].Seconds() / t[1].Seconds()
	row("Episodes, 16 at once, against the same by Docker's API", perMinute(t[1]), perMinute(t[0]), fmt.Sprintf("%.2f x", gain), "at least 4 x", gain >= 4)

	benchQuietExec(b, sup, prepared)
}

func inEpisodes(b *testing.B, run func(context.Context) error) trial {
	return func() time.Duration {
		return timed(func() {
			episodes, ctx := errgroup.WithContext(b.Context())
			episodes.SetLimit(episodesAtOnce)
			for range episodesInRound {
				episodes.Go(func() error { return run(ctx) })
			}
			harness.Check(b, episodes.Wait())
		})
	}
}

func checkEpisodeOutput(stdout string) error {
	if stdout != fmt.Sprintln(uploadSize) {
		return fmt.Errorf("a command printed %q", stdout)
	}
	return nil
}

func episode(ctx context.Context, sup *harness.Supervisor) (err error) {
	box := sup.Client.Sandbox(harness.Name("episode"))
	if _, err := sup.Client.Create(ctx, proto.Spec{Name: box.Name(), From: "task"}); err != nil {
		return err
	}
	defer func() {
		_, removal := box.Delete(ctx)
		err = errors.Join(err, removal)
	}()
	for _, name := range episodeUploads {
		if _, err := box.WriteFile(ctx, proto.FileQuery{Path: name}, strings.NewReader(uploadContent)); err != nil {
			return err
		}
	}
	for i := range episodeCommands {
		result, err := box.Exec(ctx, proto.ExecRequest{ID: fmt.Sprint("step", i), Argv: []string{"sh", "-c", episodeScript}})
		if err != nil {
			return err
		}
		if err := checkEpisodeOutput(result.Stdout); err != nil {
			return err
		}
	}
	return nil
}

// episodeByDocker gives its container the limits that a sandbox has by default.
func episodeByDocker(ctx context.Context, api *docker.Client, image string) (err error) {
	created, err := api.ContainerCreate(ctx, docker.ContainerCreateOptions{
		Config:     &container.Config{Image: image, Entrypoint: []string{"sleep", "600"}},
		HostConfig: &container.HostConfig{NetworkMode: "none", Resources: container.Resources{Memory: 2 << 30, PidsLimit: new(int64(1024))}},
	})
	if err != nil {
		return err
	}
	defer func() {
		_, removal := api.ContainerRemove(context.WithoutCancel(ctx), created.ID, docker.ContainerRemoveOptions{Force: true})
		err = errors.Join(err, removal)
	}()
	if _, err := api.ContainerStart(ctx, created.ID, docker.ContainerStartOptions{}); err != nil {
		return err
	}
	for _, name := range episodeUploads {
		if err := uploadByDocker(ctx, api, created.ID, name); err != nil {
			return err
		}
	}
	for range episodeCommands {
		if err := execByDocker(ctx, api, created.ID); err != nil {
			return err
		}
	}
	return nil
}

func uploadByDocker(ctx context.Context, api *docker.Client, id, name string) error {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: uploadSize})
	_, writeErr := io.WriteString(w, uploadContent)
	if err := errors.Join(err, writeErr, w.Close()); err != nil {
		return err
	}
	_, err = api.CopyToContainer(ctx, id, docker.CopyToContainerOptions{DestinationPath: proto.Workspace, Content: &archive})
	return err
}

// execByDocker makes the three calls that a command's output and status take.
func execByDocker(ctx context.Context, api *docker.Client, id string) error {
	exec, err := api.ExecCreate(ctx, id, docker.ExecCreateOptions{Cmd: []string{"sh", "-c", episodeScript}, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return err
	}
	attached, err := api.ExecAttach(ctx, exec.ID, docker.ExecAttachOptions{})
	if err != nil {
		return err
	}
	defer attached.Close()
	var stdout strings.Builder
	if _, err := stdcopy.StdCopy(&stdout, io.Discard, attached.Reader); err != nil {
		return err
	}
	_, err = api.ExecInspect(ctx, exec.ID, docker.ExecInspectOptions{})
	return errors.Join(err, checkEpisodeOutput(stdout.String()))
}

// benchQuietExec measures the slowest execs of one sandbox, in turns with the floor, while 32 are created and one floods.
func benchQuietExec(b *testing.B, sup *harness.Supervisor, quiet *harness.Sandbox) {
	const creates, bursts, callsInTurn = 32, 4, 20
	flooding := harness.Must(sup.Create(b, harness.Debian, proto.Spec{}).Stream(b.Context(), proto.ExecRequest{Argv: []string{"yes"}}))(b)
	var reading errgroup.Group
	reading.Go(func() error {
		_, err := flooding.Copy(io.Discard, io.Discard)
		return err
	})
	exec := supervisorAt(sup).caller(b, "POST /v1/sandboxes/"+quiet.Name()+"/exec", execTrue, succeeded)
	var execs, floors []time.Duration
	for range bursts {
		names := make([]string, creates)
		creating, created := errgroup.WithContext(b.Context())
		for i := range names {
			names[i] = harness.Name("box")
			creating.Go(func() error {
				_, err := sup.Client.Create(created, proto.Spec{Name: names[i], From: "task"})
				return err
			})
		}
		done := make(chan error, 1)
		go func() { done <- creating.Wait() }()
		for created.Err() == nil {
			for range callsInTurn {
				execs = append(execs, timed(exec))
			}
			for _, line := range strings.Fields(quiet.Sh(b, fmt.Sprintf("exec /floor -runs %d /bin/true", callsInTurn)))[:callsInTurn] {
				floors = append(floors, time.Duration(harness.Must(strconv.ParseInt(line, 10, 64))(b)))
			}
		}
		harness.Check(b, <-done)
		deleteAll(b, sup, names)
	}
	_ = flooding.Close()
	_ = reading.Wait() // It ends with the close.
	p99 := func(times []time.Duration) time.Duration {
		return slices.Sorted(slices.Values(times))[len(times)*99/100]
	}
	ratio("p99 of an exec while 32 sandboxes are created and one floods its output", p99(execs), p99(floors), 2)
}
