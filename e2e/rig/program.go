package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Program is one of Bulkhead's executables.
type Program string

// The programs.
const (
	Agent      Program = "bulkhead-agent"
	Supervisor Program = "bulkhead-supervisor"
	CLI        Program = "bulkhead"
)

// PlainSupervisor is a second build of the supervisor, which never has the race detector.
const PlainSupervisor Program = "bulkhead-supervisor-plain"

// Programs lists those that a user installs.
var Programs = []Program{Agent, Supervisor, CLI}

// BinVariable names a directory of programs to use in place of the checkout's,
// such as those of an unpacked package.
const BinVariable = "BULKHEAD_TEST_BIN"

// Program returns the path of a program, which is built on first use. All lie in one directory.
func (r *Rig) Program(program Program) (string, error) { return r.programs[program]() }

// ProgramDir returns that directory, with all the programs in it.
func (r *Rig) ProgramDir() (dir string, err error) {
	for _, program := range Programs {
		path, err := r.Program(program)
		if err != nil {
			return "", err
		}
		dir = filepath.Dir(path)
	}
	return dir, nil
}

func (r *Rig) provide(program Program) (string, error) {
	if dir := os.Getenv(BinVariable); dir != "" {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(r.Root, dir)
		}
		return exec.LookPath(filepath.Join(dir, string(program)))
	}
	// Go does not link again what is up to date, so the build has a lasting place. The
	// run takes a copy, which no other run can replace under it.
	flags, cgo, kind := []string{"-ldflags=-s -w"}, "0", "e2e"
	if program == Supervisor && r.DetectsRaces() {
		flags, cgo, kind = []string{"-race"}, "1", "e2e-race"
	}
	name := strings.TrimSuffix(string(program), "-plain")
	built := filepath.Join(r.Root, ".build", kind, name)
	unlock, err := lock(built)
	if err != nil {
		return "", err
	}
	defer unlock()
	side := "supervisor"
	if program == Agent {
		side = "agent"
	}
	build := exec.CommandContext(context.Background(), "go", slices.Concat([]string{"build", "-trimpath"}, flags, []string{"-o", built, "./" + side + "/cmd/" + name})...)
	build.Dir, build.Env = r.Root, Env("CGO_ENABLED="+cgo)
	if _, err := Output(build); err != nil {
		return "", err
	}
	path := filepath.Join(r.Dir, "bin", string(program))
	// A file written by this process could still be open in a forked child, and then could not be run.
	if _, err := Output(exec.CommandContext(context.Background(), "install", built, path)); err != nil {
		return "", fmt.Errorf("cannot copy %s: %w", program, err)
	}
	return path, nil
}
