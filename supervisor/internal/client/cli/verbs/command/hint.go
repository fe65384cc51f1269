package command

import (
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var shellWords = []string{".", "alias", "cd", "exit", "export", "for", "if", "set", "source", "type", "ulimit", "umask", "unset", "while"}

// suggestShell replaces the hint of a result whose program was not found because it is shell text.
func suggestShell(req proto.ExecRequest, result *proto.Result) {
	if result == nil || result.Error == nil || result.Error.Code != proto.CodeProgramNotFound || len(req.Argv) == 0 {
		return
	}
	if first := req.Argv[0]; slices.Contains(shellWords, first) || strings.ContainsAny(first, " \t\n=|&;<>$~") {
		result.Error.Hint = "no shell reads these words: add --shell, or --session NAME for a shell that lasts"
	}
}
