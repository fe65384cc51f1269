// Package workspacedir says which directories can be a sandbox's workspace. The supervisor checks the
// path that it is given, and whoever can see the image's files checks where that path really leads.
package workspacedir

import (
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// systemTrees are refused with all that is below them. systemParents are refused only themselves,
// since projects do live in places such as /usr/src/app and /var/www.
var (
	systemTrees = []string{
		"/bin", "/boot", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/sbin",
		"/usr/bin", "/usr/lib", "/usr/lib32", "/usr/lib64", "/usr/libexec", "/usr/libx32", "/usr/sbin",
		"/usr/local/bin", "/usr/local/lib", "/usr/local/sbin",
	}
	systemParents = []string{"/usr", "/usr/include", "/usr/local", "/usr/share", "/var", "/var/lib", "/var/log"}
	runtimeTrees  = []string{"/dev", "/proc", "/run", "/sys", "/var/run"}
	agentTrees    = []string{"/.bulkhead", "/var/log/bulkhead"}
)

// Check refuses a clean, absolute path that cannot be a workspace.
func Check(dir string) error { return check(dir, dir) }

// CheckWorkDir is Check for an image's WORKDIR.
func CheckWorkDir(dir string) error { return check(dir, "the image's WORKDIR, "+dir+",") }

// CheckResolved is Check for the path that links in the image make dir lead to.
func CheckResolved(dir, resolved string) error {
	return check(resolved, dir+", which leads to "+resolved+" in the image,")
}

func check(dir, described string) error {
	within := func(trees []string) bool {
		return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(dir+"/", tree+"/") })
	}
	var why string
	switch {
	case dir == "/":
		why = "it is the whole file system, which no volume can replace"
	case within(systemTrees) || slices.Contains(systemParents, dir):
		why = "it is a system directory, and a kept copy would hide the system's files in every later image"
	case within(runtimeTrees):
		why = "it is a system directory, whose content must be made anew at each start"
	case within(agentTrees):
		why = "the sandbox's agent keeps its own files there"
	default:
		return nil
	}
	return Refusal(described, why)
}

// Refusal is the error for a path that cannot be a workspace.
func Refusal(described, why string) error {
	return proto.CodeInvalidRequest.Errorf("cannot use %s as the workspace: %s", described, why).
		WithHint("give --workspace the directory that holds the work, like /testbed or /app")
}
