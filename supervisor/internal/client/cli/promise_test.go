package cli

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/promise"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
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
		"command send": render.SentInput{}, "session close": render.ClosedSession{}, "file read": render.FileContent{}, "file rm": render.RemovedFile{}, "cp": render.Copied{},
		"backup": render.SavedFile{}, "log download": render.SavedLog{}, "port-forward": render.ForwardedPort{}, "version": render.Versions{},
	} {
		for field := range reflect.TypeOf(result).Fields() {
			lines = append(lines, fmt.Sprintf("bulkhead %s prints %s %s", verb, field.Tag.Get("json"), field.Type.Kind()))
		}
	}
	promise.Keep(t, "cli.txt", lines)
}
