package diagnose

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// These functions guess from a command's text what it may have done. They are no shell
// parser, and their guesses are only ever offered as inference.

var separators = regexp.MustCompile("[;&|()`\n]+")

// simpleCommands splits shell text into commands, and those into words.
func simpleCommands(script string) [][]string {
	script = strings.NewReplacer(`"`, " ", "'", " ", ">>", " > ", ">|", " > ", ">", " > ").Replace(script)
	var commands [][]string
	for _, part := range separators.Split(script, -1) {
		words := strings.Fields(part)
		for len(words) > 0 && isPrefix(words[0]) {
			words = words[1:]
		}
		if len(words) > 0 {
			words[0] = path.Base(words[0])
			commands = append(commands, words)
		}
	}
	return commands
}

// isPrefix is true for a word that stands before the program that matters.
func isPrefix(word string) bool {
	wrappers := []string{"sh", "bash", "dash", "busybox", "sudo", "env", "exec", "nohup", "setsid", "command", "time", "do", "then", "else", "{", "!"}
	return slices.Contains(wrappers, path.Base(word)) || strings.HasPrefix(word, "-") || strings.Contains(word, "=")
}

// attackOnInit says how script may have ended the agent, if it seems to.
func attackOnInit(script string) string {
	for _, words := range simpleCommands(script) {
		program, args := words[0], words[1:]
		switch {
		case program == "kill" && (slices.Contains(args, "1") || slices.Contains(args, "$PPID")):
			return "signals PID 1, which is the agent"
		case program == "kill" && len(args) > 1 && args[len(args)-1] == "-1", program == "killall5":
			return "signals every process"
		case (program == "pkill" || program == "killall") && slices.ContainsFunc(args, namesAgent):
			return "signals the agent by name"
		case slices.Contains([]string{"reboot", "shutdown", "halt", "poweroff"}, program):
			return "asks the system to shut down"
		case program == "prlimit" && (slices.Contains(args, "1") || slices.Contains(args, "--pid=1")),
			slices.ContainsFunc(changedPaths(words), func(p string) bool { return strings.HasPrefix(p, "/proc/1/") }):
			return "tampers with PID 1, which is the agent"
		}
	}
	return ""
}

func namesAgent(word string) bool {
	return strings.Contains(word, "agent") || strings.Contains(word, "bulkhead")
}

// attackOnEngine says how script may have ended a container from outside, through a mounted socket.
func attackOnEngine(script string) string {
	for _, words := range simpleCommands(script) {
		verbs := []string{"kill", "stop", "rm", "restart", "pause", "delete"}
		if slices.Contains([]string{"docker", "kubectl"}, words[0]) && slices.ContainsFunc(words, func(w string) bool { return slices.Contains(verbs, w) }) {
			return "tells a container engine to end a container"
		}
	}
	return ""
}

// systemChanges lists the system's files that script removes or overwrites.
func systemChanges(script string) []string {
	var changed []string
	for _, words := range simpleCommands(script) {
		for _, target := range changedPaths(words) {
			if target = path.Clean(target); isSystemPath(target) && !slices.Contains(changed, target) {
				changed = append(changed, target)
			}
		}
	}
	return changed
}

func changedPaths(words []string) []string {
	var paths []string
	if i := slices.Index(words, ">"); i >= 0 {
		for j := i; j+1 < len(words); j++ {
			if words[j] == ">" {
				paths = append(paths, words[j+1])
			}
		}
		words = words[:i]
	}
	if len(words) < 2 {
		return paths
	}
	switch words[0] {
	case "rm", "mv", "unlink", "shred", "truncate", "chmod", "chown", "tee":
		return append(paths, words[1:]...)
	case "cp", "ln", "install":
		return append(paths, words[len(words)-1])
	case "sed":
		if slices.ContainsFunc(words, func(w string) bool { return strings.HasPrefix(w, "-i") }) {
			return append(paths, words[len(words)-1])
		}
	case "find":
		if slices.Contains(words, "-delete") || slices.Contains(words, "rm") {
			return append(paths, words[1])
		}
	case "dd":
		for _, word := range words {
			if target, ok := strings.CutPrefix(word, "of="); ok {
				paths = append(paths, target)
			}
		}
	}
	return paths
}

func isSystemPath(target string) bool {
	rest, absolute := strings.CutPrefix(target, "/")
	top, _, _ := strings.Cut(rest, "/")
	return absolute && (slices.Contains([]string{"", "*", "etc", "bin", "sbin", "usr"}, top) || strings.HasPrefix(top, "lib"))
}

// covers reports whether changing target, which may be a pattern or a directory, changes file.
func covers(target, file string) bool {
	for ; ; file = path.Dir(file) {
		if matched, _ := path.Match(target, file); matched {
			return true
		}
		if file == "/" || file == "." {
			return false
		}
	}
}
