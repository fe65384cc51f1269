package command

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
)

const (
	// maxArgument is the kernel's limit on one word of argv, and on one variable.
	maxArgument = 128<<10 - 1

	scriptVariable = "_BH="
	// evalScript runs the text of scriptVariable, which the shell's children do not inherit.
	// The backslash keeps the word from matching a pattern, as in pkill -f eval.
	evalScript = `_bh=$_BH;unset _BH;e\val " $_bh"`
)

var (
	// simpleCommand matches words and quoted strings, with no operator, comment or command substitution.
	simpleCommand = regexp.MustCompile(`^(?:[^;&|<>()\x60\n'"\\#]|\\.|'[^']*'|"(?:[^"\\\x60$]|\\.|\$[\w{])*")*$`)
	// runsInShell matches the words with which a simple command has the shell itself run others.
	runsInShell = regexp.MustCompile(`(?:^|\s)(?:\.|!|source|eval|time|command|builtin|coproc|trap)\s`)
)

// replacesShell reports whether a shell that is given script with -c executes it in place of itself.
func replacesShell(script string) bool {
	script = strings.TrimLeft(strings.Trim(script, "\n"), " \t")
	first, _, _ := strings.Cut(script, " ")
	if strings.Contains(first, "=") { // the command's name comes after the assignments
		first = script
	}
	return simpleCommand.MatchString(script) && !runsInShell.MatchString(first+" ")
}

// passScript makes spec run script in shell. The caller closes spec.Files.
//
// A shell that stays must not have the text in its arguments, where pkill -f and ps | grep would find
// their own pattern. A simple command does go there, since it then replaces the shell, which saves a fork.
func passScript(spec *process.Spec, shell, script string) error {
	switch {
	case len(scriptVariable)+len(script) > maxArgument:
		file, err := memoryFile(script)
		if err != nil {
			return fmt.Errorf("cannot hold a long script: %w", err)
		}
		spec.Argv, spec.Files = []string{shell, "/proc/self/fd/3"}, []*os.File{file}
	case replacesShell(script):
		spec.Argv = []string{shell, "-c", "--", strings.Trim(script, "\n")}
	default:
		spec.Argv, spec.Env = []string{shell, "-c", evalScript}, append(spec.Env, scriptVariable+script)
	}
	return nil
}

func memoryFile(content string) (*os.File, error) {
	fd, err := unix.MemfdCreate("script", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "script")
	if _, err := file.WriteString(content); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
