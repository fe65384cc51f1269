package cli

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
)

func yesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "do not ask first")
}

// confirm asks before deed, such as "remove box", unless yes is set. With no
// terminal it refuses: a script's stdin is not an answer.
func (a *app) confirm(ctx context.Context, yes bool, deed, consequence string) error {
	if yes {
		return nil
	}
	if !isTerminal(a.stdin) {
		return localError("cannot %s without asking, and stdin is not a terminal", deed).WithHint("add --yes. %s", consequence)
	}
	fmt.Fprint(a.stderr, human.Escape(fmt.Sprintf("%s Really %s? [y/N] ", consequence, deed)))
	answers := make(chan string, 1)
	go func() { // A read of the terminal cannot be cancelled, and ends with the process.
		line, err := bufio.NewReader(a.stdin).ReadString('\n')
		if err != nil {
			fmt.Fprintln(a.stderr) // Ctrl-D echoes no newline
		}
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(a.stderr)
		return context.Cause(ctx)
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return localError("did not %s: nothing was changed", deed)
		}
		return nil
	}
}
