// Command python runs a program in proto/python, with what the Python tests need in its environment:
// Bulkhead's programs, a Docker engine and the images. `make python` runs pytest through it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
)

// settings are what tests/conftest.py reads from BULKHEAD_TEST_RIG.
type settings struct {
	Bin string `json:"bin"`
	Dir string `json:"dir"`
	// Namespace starts the namespace of each supervisor, so that the rig removes what they leave.
	Namespace string            `json:"namespace"`
	Images    map[string]string `json:"images"`
}

func main() { rig.Main(run) }

func run(ctx context.Context, r *rig.Rig) error {
	if len(os.Args) < 2 {
		return errors.New("usage: go run ./e2e/python PYTHON -m pytest [FLAGS]")
	}
	engine, err := r.Engine()
	if err != nil {
		return err
	}
	bin, refs, err := r.Prepare(ctx, rig.Busybox, rig.Debian, rig.SWEBench, rig.TerminalBench)
	if err != nil {
		return err
	}
	images := map[string]string{"busybox": refs[0], "debian": refs[1], "swebench": refs[2], "terminalbench": refs[3]}
	encoded, err := json.Marshal(settings{Bin: bin, Dir: r.Dir, Namespace: r.Name("py"), Images: images})
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, os.Args[1], os.Args[2:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Join(r.Root, "proto", "python"), os.Stdout, os.Stderr
	cmd.Env = rig.Env("BULKHEAD_TEST_RIG="+string(encoded), "DOCKER_HOST="+engine.Address, "BULKHEAD_PROMISE="+os.Getenv("BULKHEAD_PROMISE"))
	// On an interrupt, pytest stops the supervisors that it has started.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGINT}
	return cmd.Run()
}
