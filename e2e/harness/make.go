package harness

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// Make runs make in the checkout, which must succeed, and returns its stdout.
func Make(t testing.TB, args ...string) string {
	t.Helper()
	return Run(t, exec.CommandContext(t.Context(), "make", append([]string{"-C", run.Root}, args...)...)).OK(t)
}

// Packages builds those for one architecture, and returns the paths of the .deb and the .rpm.
func Packages(t testing.TB, arch string) (deb, rpm string) {
	t.Helper()
	dir := Dir(t)
	Make(t, "dist-"+arch, "DIST="+dir)
	only := func(pattern string) string {
		found := Must(filepath.Glob(filepath.Join(dir, pattern)))(t)
		if len(found) != 1 {
			t.Fatalf("for %s, make dist wrote %v", pattern, found)
		}
		return found[0]
	}
	return only("*.deb"), only("*.rpm")
}
