package session

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
)

func shellNotice(path string) string {
	if isBash(path) {
		return ""
	}
	return "the sandbox has no bash, so the session's shell is " + path
}

func describeEnd(exit process.Exit) string {
	if exit.Signal != 0 {
		return "the shell was ended by " + cmp.Or(unix.SignalName(exit.Signal), exit.Signal.String())
	}
	return fmt.Sprintf("the shell exited with status %d", exit.Code)
}

// describeSaved says what a fresh shell gets from one that has ended. LastCommand names the last command that that one ran.
func describeSaved(saved *state, lastCommand string) string {
	if saved.stale {
		return "the directory and exported variables from before " + lastCommand
	}
	return "the same directory and exported variables"
}

func joinClauses(clauses ...string) string {
	return strings.Join(slices.DeleteFunc(clauses, func(clause string) bool { return clause == "" }), "; ")
}
