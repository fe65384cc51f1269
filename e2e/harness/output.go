package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Output is what a program printed, and how it ended.
type Output struct {
	Stdout, Stderr string
	// Code is the exit status, or -1 after a signal.
	Code int

	argv []string
}

// Run runs cmd to its end. Only a failure to start it ends the test.
func Run(t testing.TB, cmd *exec.Cmd) Output {
	t.Helper()
	var stdout, stderr strings.Builder
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	cmd.Stderr, cmd.WaitDelay = &stderr, 30*time.Second
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatalf("cannot run %q: %v", cmd.Args, err)
	}
	return Output{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode(), argv: cmd.Args}
}

func (o Output) String() string {
	return fmt.Sprintf("%.300q: status %d\nstdout: %.4000s\nstderr: %.4000s", o.argv, o.Code, o.Stdout, o.Stderr)
}

// OK returns stdout, and ends the test unless the program succeeded.
func (o Output) OK(t testing.TB) string {
	t.Helper()
	if o.Code != 0 {
		t.Fatal(o)
	}
	return o.Stdout
}

// JSON decodes stdout, whatever the exit status.
func JSON[T any](t testing.TB, o Output) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(o.Stdout), &value); err != nil {
		t.Fatalf("cannot decode a %T: %v\n%s", value, err, o)
	}
	return value
}
