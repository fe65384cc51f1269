package session

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// People start a nested shell, as with "su - dev", and type the next commands into it. In a session
// that shell reads an empty stdin and exits with status 0, which looks as if it had worked.

// maxScannedText is far above the length of a command that is typed to get a shell.
const maxScannedText = 4 << 10

// A nesting is the kind of nested shell that a command starts.
type nesting int

const (
	noNestedShell nesting = iota
	shellOfSameUser
	shellOfAnotherUser
)

// nestedShellNotice explains a command with no stdin that starts a shell and gives it nothing to run.
func nestedShellNotice(text string) string {
	if len(text) > maxScannedText {
		return ""
	}
	for _, words := range simpleCommands(text) {
		const ended = "%.80q started a shell that had no input and ended at once, so later commands do not run in it"
		switch nestingOf(words) {
		case shellOfAnotherUser:
			return fmt.Sprintf(ended+": to work as another user, make another session with --user, or give su or sudo the command to run", strings.Join(words, " "))
		case shellOfSameUser:
			return fmt.Sprintf(ended+": to load a startup file or an environment, source it", strings.Join(words, " "))
		case noNestedShell:
		}
	}
	return ""
}

// simpleCommands splits shell text into the words of its commands, roughly. It leaves out those that
// read from a pipe or a file, and stops at a here-document, whose lines are not commands.
func simpleCommands(text string) (commands [][]string) {
	var words []string
	var word strings.Builder
	var quote byte
	redirected := false
	endWord := func() {
		if word.Len() > 0 {
			words = append(words, word.String())
			word.Reset()
		}
	}
	endCommand := func() {
		if endWord(); len(words) == 0 {
			return // a pipe may be followed by a line break
		}
		if !redirected {
			commands = append(commands, words)
		}
		words, redirected = nil, false
	}
	for i := 0; i < len(text); i++ {
		switch c, rest := text[i], text[i:]; {
		case c == '\\' && quote != '\'':
			if i++; i < len(text) && text[i] != '\n' {
				word.WriteByte(text[i])
			}
		case quote != 0 || c == '\'' || c == '"':
			if quote == 0 || quote == c {
				quote ^= c
			}
			word.WriteByte(c)
		case c == '#' && word.Len() == 0:
			comment, _, _ := strings.Cut(rest, "\n")
			i += len(comment) - 1
		case strings.HasPrefix(rest, "<<"):
			return commands
		case c == '<':
			redirected = true
		case strings.HasPrefix(rest, "&&") || strings.HasPrefix(rest, "||"):
			endCommand()
			i++
		case c == ';', c == '\n', c == '|':
			endCommand()
			redirected = redirected || c == '|'
		case c == ' ', c == '\t':
			endWord()
		default:
			word.WriteByte(c)
		}
	}
	endCommand()
	return commands
}

func nestingOf(words []string) nesting {
	if len(words) == 0 {
		return noNestedShell
	}
	switch program, args := path.Base(words[0]), words[1:]; program {
	case "exec":
		return nestingOf(args)
	case "bash", "sh", "dash", "ash", "zsh", "fish":
		if allAmong(args, "-i", "-l", "-il", "-li", "--login", "--norc", "--noprofile") {
			return shellOfSameUser
		}
	case "poetry", "pipenv", "hatch", "pixi":
		if slices.Equal(args, []string{"shell"}) {
			return shellOfSameUser
		}
	case "su", "runuser":
		return nestingOfSu(args)
	case "sudo":
		return nestingOfSudo(args)
	}
	return noNestedShell
}

func nestingOfSu(args []string) nesting {
	users := 0
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "-s" || arg == "--shell":
			i++
		case allAmong(args[i:i+1], "-", "-l", "--login", "-m", "-p", "--preserve-environment") || strings.HasPrefix(arg, "--shell="):
		case strings.HasPrefix(arg, "-") || users > 0:
			return noNestedShell
		default:
			users++
		}
	}
	return shellOfAnotherUser
}

func nestingOfSudo(args []string) nesting {
	asksForShell := false
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		flag := args[0]
		args = args[1:]
		letters, user, takesUser := strings.Cut(flag[1:], "u")
		switch {
		case flag == "--login" || flag == "--shell":
			asksForShell = true
		case strings.HasPrefix(flag, "--user="):
		case flag != "--user" && strings.Trim(letters, "isEHn") != "":
			return noNestedShell
		default:
			asksForShell = asksForShell || strings.ContainsAny(letters, "is")
			if (flag == "--user" || takesUser && user == "") && len(args) > 0 {
				args = args[1:]
			}
		}
	}
	if len(args) == 0 && asksForShell || nestingOf(args) != noNestedShell {
		return shellOfAnotherUser
	}
	return noNestedShell
}

func allAmong(words []string, allowed ...string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(allowed, word) })
}
