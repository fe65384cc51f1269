package promise

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Verbs lists cmd and all the verbs under it, with their aliases and flags.
func Verbs(cmd *cobra.Command) []string {
	path := cmd.CommandPath()
	lines := []string{path}
	for _, alias := range cmd.Aliases {
		lines = append(lines, path+" alias "+alias)
	}
	cmd.InitDefaultVersionFlag()
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		// Each choice has a line, so that one can be added. A flag may also come to be repeatable.
		for form := range strings.SplitSeq(strings.TrimSuffix(flag.Value.Type(), "Array"), "|") {
			lines = append(lines, fmt.Sprintf("%s --%s %s", path, flag.Name, form))
		}
		if flag.Shorthand != "" {
			lines = append(lines, fmt.Sprintf("%s --%s is -%s", path, flag.Name, flag.Shorthand))
		}
	})
	for _, verb := range cmd.Commands() {
		lines = append(lines, Verbs(verb)...)
	}
	return lines
}
