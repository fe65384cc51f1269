package app

import (
	"bufio"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

// WatchKey closes pressed when key is typed at the terminal, with no need for Enter. Until restore,
// typing is not echoed. Unlike in raw mode, Ctrl-C and the output work as before.
// If stdin is not the terminal of a foreground job, pressed is never closed.
func (a *App) WatchKey(key byte) (pressed <-chan struct{}, restore func()) {
	fd, ok := render.TerminalOf(a.Stdin)
	if !ok {
		return nil, func() {}
	}
	// The kernel stops a background job that changes its terminal.
	if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && group != unix.Getpgrp() {
		return nil, func() {}
	}
	before, err := unix.IoctlGetTermios(fd, getTermios)
	if err != nil {
		return nil, func() {}
	}
	byKey := *before
	byKey.Lflag &^= unix.ICANON | unix.ECHO
	byKey.Cc[unix.VMIN], byKey.Cc[unix.VTIME] = 1, 0
	_ = unix.IoctlSetTermios(fd, setTermios, &byKey) // If this fails, the key needs an Enter.
	typed := make(chan struct{})
	go func() { // A read of the terminal cannot be cancelled, and ends with the process.
		if _, err := bufio.NewReader(a.Stdin).ReadBytes(key); err == nil {
			close(typed)
		}
	}()
	return typed, func() { _ = unix.IoctlSetTermios(fd, setTermios, before) } // This fails only if the terminal is gone.
}
