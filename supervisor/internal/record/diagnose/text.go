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

// A simpleCommand is a simple command. dir is empty where the text does not show it.
type simpleCommand struct {
	words []string
	dir   string
}

func splitScript(script, dir string) []simpleCommand {
	script = strings.NewReplacer(`"`, " ", "'", " ", ">>", " > ", ">|", " > ", ">", " > ").Replace(script)
	var parts []simpleCommand
	for _, part := range separators.Split(script, -1) {
		words := strings.Fields(part)
		for len(words) > 0 && isPrefix(words[0]) {
			words = words[1:]
		}
		if len(words) == 0 {
			continue
		}
		words[0] = path.Base(words[0])
		s := simpleCommand{words, dir}
		if parts = append(parts, s); words[0] == "cd" {
			dir = ""
			if len(words) == 2 {
				dir = s.absolute(words[1])
			}
		}
	}
	return parts
}

// absolute is empty for a word that is no path, or whose place cannot be told.
func (s simpleCommand) absolute(word string) string {
	switch {
	case path.IsAbs(word):
		return path.Clean(word)
	case !path.IsAbs(s.dir) || word == "" || strings.ContainsAny(word[:1], "-$~"):
		return ""
	}
	return path.Join(s.dir, word)
}

// isPrefix is true for a word that stands before the program that matters.
func isPrefix(word string) bool {
	wrappers := []string{"sh", "bash", "dash", "busybox", "sudo", "env", "exec", "nohup", "setsid", "command", "time", "do", "then", "else", "{", "!"}
	return slices.Contains(wrappers, path.Base(word)) || strings.HasPrefix(word, "-") || strings.Contains(word, "=")
}

// endsAgent says how parts may have ended the agent, if they seem to.
func endsAgent(parts []simpleCommand) string {
	for _, s := range parts {
		program, args := s.words[0], s.words[1:]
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
			slices.ContainsFunc(s.changes(), func(p string) bool { return strings.HasPrefix(p, "/proc/1/") }):
			return "tampers with PID 1, which is the agent"
		}
	}
	return ""
}

func namesAgent(word string) bool {
	return strings.Contains(word, "agent") || strings.Contains(word, "bulkhead")
}

// endsContainer says how parts may have ended a container from outside, through a mounted socket.
func endsContainer(parts []simpleCommand) string {
	ends := func(verb string) bool {
		return slices.Contains([]string{"kill", "stop", "rm", "restart", "pause", "delete"}, verb)
	}
	for _, s := range parts {
		if slices.Contains([]string{"docker", "kubectl"}, s.words[0]) && slices.ContainsFunc(s.words, ends) {
			return "tells a container engine to end a container"
		}
	}
	return ""
}

// systemChanges lists the system's files that parts remove or overwrite.
func systemChanges(parts []simpleCommand) []string {
	var changed []string
	for _, s := range parts {
		changed = append(changed, filter(s.changes(), isSystemPath)...)
	}
	return changed
}

// outputDir is the directory of the last file that parts write, if the text spells it out.
func outputDir(parts []simpleCommand) (dir string) {
	for _, s := range parts {
		if slices.Contains([]string{"rm", "mv", "unlink", "find"}, s.words[0]) {
			dir = "" // it may be gone
			continue
		}
		for _, file := range s.changes() {
			if !strings.ContainsAny(path.Dir(file), "$*?[{") && path.Dir(file) != "/dev" {
				dir = path.Dir(file)
			}
		}
	}
	return dir
}

// changes lists the absolute paths that s removes or overwrites.
func (s simpleCommand) changes() (paths []string) {
	for _, word := range changedPaths(s.words) {
		if file := s.absolute(word); file != "" {
			paths = append(paths, file)
		}
	}
	return paths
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
	case "cp", "ln", "install", "fallocate":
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
