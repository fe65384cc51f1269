package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An agent knows neither its caller's flags nor the name that its caller has for it.
// These give its failures a hint that can be typed.

// withListHint names the verb that lists what was not found.
func withListHint(err error, sandbox string) error {
	switch {
	case errors.Is(err, proto.CodeCommandNotFound):
		return proto.ErrorOf(err).WithHint("`bulkhead command ls %[1]s` shows the ids, and `bulkhead history %[1]s` earlier commands", sandbox)
	case errors.Is(err, proto.CodeSessionNotFound):
		return proto.ErrorOf(err).WithHint("`bulkhead session ls %s` shows those that exist", sandbox)
	}
	return err
}

var shellWords = []string{".", "alias", "cd", "exit", "export", "for", "if", "set", "source", "type", "ulimit", "umask", "unset", "while"}

// suggestShell mends the hint of a result whose program was not found because it is shell text.
func suggestShell(req proto.ExecRequest, result *proto.Result) {
	if result == nil || result.Error == nil || result.Error.Code != proto.CodeProgramNotFound || len(req.Argv) == 0 {
		return
	}
	if first := req.Argv[0]; slices.Contains(shellWords, first) || strings.ContainsAny(first, " \t\n=|&;<>$~") {
		result.Error.Hint = "no shell reads these words: add --shell, or --session NAME for a shell that lasts"
	}
}
