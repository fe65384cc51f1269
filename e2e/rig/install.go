package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Need makes sure that a program is on PATH. As root on Debian it installs the
// package that holds it, and says so first.
func (r *Rig) Need(program, debianPackage string) error {
	unlock, err := lock(filepath.Join(r.cache, "apt"))
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := exec.LookPath(program); err == nil {
		return nil
	}
	if _, err := exec.LookPath("apt-get"); err != nil || os.Geteuid() != 0 {
		return fmt.Errorf("cannot find %s: install it (on Debian: sudo apt-get install %s)", program, debianPackage)
	}
	Say("%s is missing: installing Debian's %s with apt-get", program, debianPackage)
	apt := func(args ...string) error {
		cmd := exec.CommandContext(context.Background(), "apt-get", append([]string{"-q", "-o", "DPkg::Lock::Timeout=300"}, args...)...)
		cmd.Env = Env("DEBIAN_FRONTEND=noninteractive")
		_, err := Output(cmd)
		return err
	}
	// One source that is down fails the update, though the package may come from another.
	updated := apt("update")
	if err := apt("install", "-y", "--no-install-recommends", debianPackage); err != nil {
		if updated != nil {
			Say("%v", updated)
		}
		return err
	}
	_, err = exec.LookPath(program)
	return err
}
