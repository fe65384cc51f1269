package app

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

// Confirm asks before deed, such as "remove box", unless yes is set. With no
// terminal it refuses: a script's stdin is not an answer.
func (a *App) Confirm(ctx context.Context, yes bool, deed, consequence string) error {
	if yes {
		return nil
	}
	if !render.IsTerminal(a.Stdin) {
		return cmdline.LocalError("cannot %s without asking, and stdin is not a terminal", deed).WithHint("add --yes. %s", consequence)
	}
	fmt.Fprint(a.Stderr, human.Escape(fmt.Sprintf("%s Really %s? [y/N] ", consequence, deed)))
	answers := make(chan string, 1)
	go func() { // A read of the terminal cannot be cancelled, and ends with the process.
		line, err := bufio.NewReader(a.Stdin).ReadString('\n')
		if err != nil {
			fmt.Fprintln(a.Stderr) // Ctrl-D echoes no newline
		}
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(a.Stderr)
		return context.Cause(ctx)
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return cmdline.LocalError("did not %s: nothing was changed", deed)
		}
		return nil
	}
}
