package app

import (
	"time"

	"golang.org/x/sys/windows"
)

// A console prints escape sequences as text until it is told to obey them.
func init() {
	for _, console := range []windows.Handle{windows.Stdout, windows.Stderr} {
		var mode uint32
		if windows.GetConsoleMode(console, &mode) == nil {
			_ = windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) // Only colours depend on it.
		}
	}
}

func readByKey(fd int) (restore func(), ok bool) {
	console := windows.Handle(fd)
	var before uint32
	if windows.GetConsoleMode(console, &before) != nil {
		return nil, false
	}
	_ = windows.SetConsoleMode(console, before&^(windows.ENABLE_LINE_INPUT|windows.ENABLE_ECHO_INPUT)) // If this fails, the key needs an Enter.
	return func() { _ = windows.SetConsoleMode(console, before) }, true                                // This fails only if the console is gone.
}

// Resizes delivers a value whenever the terminal may have a new size, until stop. Windows has no signal for that.
func Resizes() (resized <-chan time.Time, stop func()) {
	ticker := time.NewTicker(250 * time.Millisecond)
	return ticker.C, ticker.Stop
}
