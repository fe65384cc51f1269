// Package harness runs scenarios on real containers. A test asks for what it needs,
// and all of it is cleaned up, however the test or its process ends:
//
//	func TestExample(t *testing.T) {
//		t.Parallel()
//		sup := harness.Shared(t)
//		box := sup.Create(t, harness.Debian, proto.Spec{Limits: proto.Limits{Memory: 128 << 20}})
//		box.Sh(t, "echo hi > f")                       // must succeed; returns stdout
//		result := box.Run(t, "cat", "f")               // any outcome
//		out := sup.CLI(t, "exec", box.Name(), "--", "false") // out.Code, out.Stdout, out.Stderr
//		sup.Docker(t, "kill", box.Container(t))
//		harness.Eventually(t, "a restart", func() error { ... })
//	}
//
// [Shared] is the supervisor for tests that neither stop nor configure it, and
// [StartSupervisor] gives a private one. [StartAgent] runs an agent alone, as PID 1 of
// a container. [StartHost] is a machine with its own Docker engine, to kill and boot.
// Images are [Debian], [Busybox], [Static], [SWEBench] and [TerminalBench], or a variant such as
// harness.Busybox.With(harness.Variant{User: "1000"}).
//
// The engine is the one at DOCKER_HOST or the default socket, or else a private one.
// A failed test prints its supervisor's log. The clients' replies are checked against
// openapi.yaml, and one that differs fails the run. So does a supervisor's report of
// a data race, under make e2e-race.
package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/conform"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// WaitLimit is how long the harness waits for anything. It is sized for a loaded machine.
const WaitLimit = rig.WaitLimit

// Image is a recipe for an image, and Variant a change to one.
type (
	Image   = rig.Image
	Variant = rig.Variant
)

// The images, as package rig describes them.
var (
	Debian        = rig.Debian
	Busybox       = rig.Busybox
	Static        = rig.Static
	SWEBench      = rig.SWEBench
	TerminalBench = rig.TerminalBench
)

var (
	run     *rig.Rig
	checker *conform.Checker
)

// Main is the body of a package's TestMain. When all of the package's tests are to
// run, it first has the programs built and the images loaded, if any are named. On a
// new machine that takes minutes, which then count against no test's deadline.
func Main(m *testing.M, images ...Image) {
	rig.Main(func(ctx context.Context, r *rig.Rig) (err error) {
		run = r
		if checker, err = conform.Load(filepath.Join(run.Root, "proto", "openapi.yaml")); err != nil {
			return err
		}
		flag.Parse()
		if all := flag.Lookup("test.run").Value.String()+flag.Lookup("test.list").Value.String() == ""; all && len(images) > 0 {
			if _, _, err := run.Prepare(ctx, images...); err != nil {
				return err
			}
		}
		if m.Run() != 0 {
			err = errors.New("some scenarios failed")
		}
		if differences := checker.Err(); differences != nil {
			err = errors.Join(err, fmt.Errorf("replies differ from openapi.yaml:\n%w", differences))
		}
		return errors.Join(err, run.Races())
	})
}

// Rig returns the run, for what the harness has no helper for.
func Rig() *rig.Rig { return run }

// Checked is the option that has a client's replies checked against openapi.yaml.
func Checked() client.Option { return client.WithTransport(checker.Wrap) }

// Program returns the path of rig.Agent, rig.Supervisor or rig.CLI, built on first use.
func Program(t testing.TB, program rig.Program) string {
	t.Helper()
	return Must(run.Program(program))(t)
}

// Name returns a fresh name. A container, volume, network or image that has it in its
// name or a label is removed when the run ends.
func Name(prefix string) string { return run.Name(prefix) }

// Dir makes a directory that a container's user can enter, with a path short enough for a socket.
func Dir(t testing.TB) string {
	t.Helper()
	return Must(run.MakeDir("d"))(t)
}

// Context ends after WaitLimit, or with the test. It can be had in a cleanup too.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), WaitLimit)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits until check returns nil. After WaitLimit it fails the test with check's last error.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	if err := rig.Poll(Context(t), check); err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must is Check for a call with a result: status := harness.Must(box.Status(ctx))(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// onFailure prints the end of a log if the test fails.
func onFailure(t testing.TB, what string, log func() string) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("log of %s:\n%s", what, rig.Tail(log()))
		}
	})
}
