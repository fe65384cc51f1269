package cmdline

import (
	"strconv"

	"github.com/spf13/cobra"
)

// NoTerminalFlag adds --no-terminal. The setting stays nil unless the flag is given, so that a default applies.
func NoTerminalFlag(cmd *cobra.Command, setting **bool, usage string) {
	cmd.Flags().BoolFunc("no-terminal", usage, func(text string) error {
		on, err := strconv.ParseBool(text)
		if err != nil {
			return LocalError("cannot read %q as true or false", text).WithHint("write --no-terminal or --no-terminal=false")
		}
		*setting = &on
		return nil
	})
}
