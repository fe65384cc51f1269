package app

import (
	"bufio"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

// WatchKey closes pressed when key is typed at the terminal, with no need for Enter. Until restore,
// typing is not echoed. Unlike in raw mode, Ctrl-C and the output work as before.
// If stdin is not the terminal of a foreground job, pressed is never closed.
func (a *App) WatchKey(key byte) (pressed <-chan struct{}, restore func()) {
	fd, ok := render.TerminalOf(a.Stdin)
	if ok {
		restore, ok = readByKey(fd)
	}
	if !ok {
		return nil, func() {}
	}
	typed := make(chan struct{})
	go func() { // A read of the terminal cannot be cancelled, and ends with the process.
		if _, err := bufio.NewReader(a.Stdin).ReadBytes(key); err == nil {
			close(typed)
		}
	}()
	return typed, restore
}
