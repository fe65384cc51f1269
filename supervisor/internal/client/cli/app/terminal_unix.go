//go:build unix

package app

import (
	"os"

	"golang.org/x/sys/unix"
)

func readByKey(fd int) (restore func(), ok bool) {
	// The kernel stops a background job that changes its terminal.
	if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && group != unix.Getpgrp() {
		return nil, false
	}
	before, err := unix.IoctlGetTermios(fd, getTermios)
	if err != nil {
		return nil, false
	}
	byKey := *before
	byKey.Lflag &^= unix.ICANON | unix.ECHO
	byKey.Cc[unix.VMIN], byKey.Cc[unix.VTIME] = 1, 0
	_ = unix.IoctlSetTermios(fd, setTermios, &byKey)                         // If this fails, the key needs an Enter.
	return func() { _ = unix.IoctlSetTermios(fd, setTermios, before) }, true // This fails only if the terminal is gone.
}

// Resizes delivers a value whenever the terminal may have a new size, until stop.
func Resizes() (resized <-chan os.Signal, stop func()) { return Catch(unix.SIGWINCH) }
