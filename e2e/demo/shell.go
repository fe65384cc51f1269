package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// A shell runs the demo's command lines against a throwaway supervisor. After a failure it does nothing more.
type shell struct {
	supervisor *rig.Process
	client     *client.Client
	dir        string
	env        []string
	err        error
}

func newShell(ctx context.Context, run *rig.Rig) (*shell, error) {
	engine, err := run.Engine()
	if err != nil {
		return nil, err
	}
	rig.Say("getting the programs and an image ready; the first time, this takes a few minutes")
	bin, images, err := run.Prepare(ctx, rig.SWEBench)
	if err != nil {
		return nil, err
	}
	s := &shell{dir: filepath.Join(run.Dir, "home")}
	if err := os.CopyFS(s.dir, task); err != nil {
		return nil, err
	}
	address := "unix://" + filepath.Join(run.Dir, "api.sock")
	s.env = rig.Env("BULKHEAD_HOST="+address, "DOCKER_HOST="+engine.Address, "IMAGE="+images[0], "PATH="+bin+":"+os.Getenv("PATH"))
	if s.client, err = client.New(address); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(bin, string(rig.Supervisor)), "--config", os.DevNull, "--listen", address,
		"--namespace", run.Name("demo"), "--state-dir", filepath.Join(run.Dir, "state"), "--run-dir", filepath.Join(run.Dir, "run"))
	cmd.Dir, cmd.Env = s.dir, s.env
	if s.supervisor, err = run.Spawn(cmd, filepath.Join(run.Dir, "supervisor.log")); err != nil {
		return nil, err
	}
	return s, s.await(ctx, func() error {
		_, err := s.client.Health(ctx)
		return err
	})
}

func (s *shell) await(ctx context.Context, ready func() error) error {
	ctx, cancel := context.WithTimeout(ctx, rig.WaitLimit)
	defer cancel()
	return s.supervisor.Await(ctx, ready)
}

func (s *shell) heading(text string) {
	if s.err == nil {
		fmt.Printf("\n# %s.\n", text)
	}
}

// run prints a command line and its output, and checks its status and that it printed each of wanted.
func (s *shell) run(ctx context.Context, line string, status int, wanted ...string) {
	if s.err != nil {
		return
	}
	fmt.Printf("\n$ %s\n", line)
	var printed bytes.Buffer
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Dir, cmd.Env, cmd.Stdout = s.dir, s.env, io.MultiWriter(os.Stdout, &printed)
	cmd.Stderr = cmd.Stdout
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		s.err = fmt.Errorf("the demo wanted status %d from that command, and got %d", status, cmd.ProcessState.ExitCode())
		if cmd.ProcessState == nil {
			s.err = err
		}
		return
	}
	for _, text := range wanted {
		if !strings.Contains(printed.String(), text) {
			s.err = fmt.Errorf("the demo wanted %q from that command", text)
		}
	}
}

// killContainer kills a sandbox's container, and only watches until it is back.
func (s *shell) killContainer(ctx context.Context, name string) {
	if s.err != nil {
		return
	}
	box := s.client.Sandbox(name)
	var before *proto.Sandbox
	if before, s.err = box.Status(ctx); s.err != nil {
		return
	}
	if s.run(ctx, "docker kill "+before.Container, 0); s.err != nil {
		return
	}
	s.err = s.await(ctx, func() error {
		now, err := box.Status(ctx)
		if err == nil && (now.State != proto.StateRunning || now.Restarts == before.Restarts) {
			return fmt.Errorf("%s is %s", name, now.State)
		}
		return err
	})
}

// followHint runs the next step that diagnose gives for the latest incident.
func (s *shell) followHint(ctx context.Context, name string) {
	if s.err != nil {
		return
	}
	var diagnosis *proto.Diagnosis
	if diagnosis, s.err = s.client.Sandbox(name).Diagnose(ctx, proto.DiagnoseQuery{}); s.err == nil {
		s.run(ctx, diagnosis.Findings[0].Next, 0) // the step before has shown that there is one
	}
}
