package cli

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/promise"
)

func TestPromisedVerbsAndFields(t *testing.T) {
	lines := promise.Verbs(Commands())
	eachVerb(Commands(), func(cmd *cobra.Command) {
		arguments := strings.Fields(strings.ReplaceAll(cmd.Use, "[flags]", ""))[1:]
		for i, word := range arguments {
			lines = append(lines, fmt.Sprintf("%s word %d is %s", cmd.CommandPath(), i+1, word))
		}
	})
	for verb, result := range map[string]any{
		"command send": sentInput{}, "session close": closedSession{}, "file read": fileContent{}, "file rm": removedFile{}, "cp": copied{},
		"backup": savedFile{}, "log download": savedLog{}, "port-forward": forwardedPort{}, "version": versions{},
	} {
		for field := range reflect.TypeOf(result).Fields() {
			lines = append(lines, fmt.Sprintf("bulkhead %s prints %s %s", verb, field.Tag.Get("json"), field.Type.Kind()))
		}
	}
	promise.Keep(t, "cli.txt", lines)
}
