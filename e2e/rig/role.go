package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
)

// A role is a job for which the rig runs its own program again.
type role string

const (
	roleCleaner   role = "cleaner"
	roleHostEnter role = "host-enter"
	roleHostInit  role = "host-init"
	roleHostJoin  role = "host-join"

	roleFlag = "-rig-role"
	self     = "/proc/self/exe"
)

func (r role) argv(args ...string) []string {
	return append([]string{os.Args[0], roleFlag, string(r)}, args...)
}

func (r role) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), self)
	cmd.Args = r.argv(args...)
	return cmd
}

// runRole returns only if this process was not started for a role.
func runRole() {
	if len(os.Args) < 3 || os.Args[1] != roleFlag {
		return
	}
	run := map[role]func([]string) error{
		roleCleaner:   runCleaner,
		roleHostEnter: enterHost,
		roleHostInit:  runHostInit,
		roleHostJoin:  joinHost,
	}[role(os.Args[2])]
	if err := run(os.Args[3:]); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[2], err)
		os.Exit(1)
	}
	os.Exit(0)
}
