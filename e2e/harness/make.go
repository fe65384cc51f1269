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

// Deb builds the packages for one architecture, and returns the path of the .deb.
func Deb(t testing.TB, arch string) string {
	t.Helper()
	dir := Dir(t)
	Make(t, "dist", "ARCHES="+arch, "DIST="+dir)
	debs := Must(filepath.Glob(filepath.Join(dir, "*.deb")))(t)
	if len(debs) != 1 {
		t.Fatalf("make dist wrote %v", debs)
	}
	return debs[0]
}
