package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
)

// TestClientExamples makes the client's examples into a program outside the module, as
// a reader who copies them does, and compares what it prints with what they say.
func TestClientExamples(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	source := string(harness.Must(os.ReadFile("../proto/client/example_test.go"))(t))

	examples := regexp.MustCompile(`(?ms)^func (Example\w*)\(\) \{$.*?^\t// Prints:\n(.*?)^\}$`).FindAllStringSubmatch(source, -1)
	if count := strings.Count(source, "\nfunc Example"); len(examples) != count || count == 0 {
		t.Fatalf("%d of %d examples say what they print", len(examples), count)
	}
	var calls, want strings.Builder
	for _, example := range examples {
		fmt.Fprintf(&calls, "%s()\n", example[1])
		want.WriteString(strings.ReplaceAll(example[2], "\t// ", ""))
	}
	source = strings.NewReplacer("package client_test", "package main", `"python:3.13"`, strconv.Quote(sup.Image(t, harness.Debian))).Replace(source)
	program := filepath.Join(harness.Dir(t), "examples")
	harness.Check(t, os.WriteFile(program+".go", fmt.Appendf(nil, "%s\nfunc main() {\n%s}\n", source, &calls), 0o600))

	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-ldflags=-s -w", "-o", program, program+".go")
	build.Env = rig.Env("CGO_ENABLED=0")
	harness.Run(t, build).OK(t)
	if diff := cmp.Diff(want.String(), sup.Shell(t, program).OK(t)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
