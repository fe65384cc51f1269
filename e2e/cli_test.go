package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// TestCLI runs the scripts in testdata/cli. Each has $IMAGE, and $BOX as a name that no other uses.
func TestCLI(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	image, environ := sup.Image(t, harness.Busybox), sup.Command(t).Env
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/cli",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, environ...)
			env.Vars = append(env.Vars, "IMAGE="+image, "BOX="+harness.Name("cli"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exitsWith, "json": printsJSON},
	})
}

// exitsWith is "exits STATUS PROGRAM ARG...": exec, for a program that must end with that status.
func exitsWith(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// printsJSON is "json object|array ARG...": the CLI with -o json must succeed, and print one such value and nothing else.
func printsJSON(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Exec("bulkhead", append([]string{"-o", "json"}, args[1:]...)...))
	stdout, opening := ts.ReadFile("stdout"), map[string]string{"object": "{", "array": "["}[args[0]]
	if opening == "" || !strings.HasPrefix(stdout, opening) || !json.Valid([]byte(stdout)) || ts.ReadFile("stderr") != "" {
		ts.Fatalf("want one JSON %s, and no stderr", args[0])
	}
}

// A liveCLI is the CLI, running, once its command has printed a first line.
type liveCLI struct {
	*exec.Cmd
	stdout *bufio.Reader
	stderr strings.Builder
}

func startLiveCLI(t *testing.T, cmd *exec.Cmd) *liveCLI {
	t.Helper()
	live := &liveCLI{Cmd: cmd, stdout: bufio.NewReader(harness.Must(cmd.StdoutPipe())(t))}
	cmd.Stderr = &live.stderr
	harness.Check(t, cmd.Start())
	live.line(t)
	return live
}

func (c *liveCLI) line(t *testing.T) {
	t.Helper()
	if _, err := c.stdout.ReadString('\n'); err != nil {
		_ = c.Wait()
		t.Fatalf("%v printed no line: %v\n%s", c.Args, err, &c.stderr)
	}
}

func (c *liveCLI) expectEnd(t *testing.T, status int, stdout string) {
	t.Helper()
	rest, _ := io.ReadAll(c.stdout)
	_ = c.Wait()
	if c.ProcessState.ExitCode() != status || !strings.HasSuffix(string(rest), stdout) {
		t.Fatalf("%v: %v, stdout %q, stderr %q; want status %d and %q", c.Args, c.ProcessState, rest, &c.stderr, status, stdout)
	}
}

func TestCLIStandsInForItsCommand(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.Busybox, proto.Spec{})
	start := func(t *testing.T, words ...string) *liveCLI {
		t.Helper()
		return startLiveCLI(t, sup.Command(t, append([]string{"exec", box.Name()}, words...)...))
	}

	t.Run("a signal reaches the command", func(t *testing.T) {
		for name, signal := range map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP} {
			cli := start(t, "sh", "-c", "trap 'echo caught; exit 7' "+name+"; echo ready; while :; do sleep 1; done")
			harness.Check(t, cli.Process.Signal(signal))
			cli.expectEnd(t, 7, "caught\n")
		}
	})
	t.Run("Ctrl-C ends a session's command and keeps its shell", func(t *testing.T) {
		cli := start(t, "--session", "s", "kept=yes; sh -c 'echo ready; exec sleep 600'")
		harness.Check(t, cli.Process.Signal(os.Interrupt))
		cli.expectEnd(t, 130, "")
		if got := sup.CLI(t, "exec", box.Name(), "--session", "s", "echo $kept").OK(t); got != "yes\n" {
			t.Errorf("the session printed %q", got)
		}
	})
	t.Run("insisting kills a command that ignores Ctrl-C", func(t *testing.T) {
		cli := start(t, "--id", "deaf", "sh", "-c", "trap '' INT; echo ready; sleep 600")
		harness.Eventually(t, "the command's end", func() error {
			_ = cli.Process.Signal(os.Interrupt)
			if command := harness.Must(box.Command(harness.Context(t), "deaf", proto.CommandQuery{}))(t); command.Result == nil {
				return errors.New("it is still running")
			}
			return nil
		})
		_ = cli.Wait()
		if result := harness.Must(box.Wait(harness.Context(t), "deaf"))(t); result.Outcome != proto.OutcomeCanceled {
			t.Errorf("outcome %s", result.Outcome)
		}
	})
	t.Run("Ctrl-C on attach leaves the command running", func(t *testing.T) {
		sup.CLI(t, "exec", box.Name(), "--detach", "--id", "watched", "sh", "-c", "echo ready; sleep 600").OK(t)
		cli := startLiveCLI(t, sup.Command(t, "attach", box.Name(), "watched"))
		harness.Check(t, cli.Process.Signal(os.Interrupt))
		cli.expectEnd(t, 130, "")
		if command := harness.Must(box.Command(harness.Context(t), "watched", proto.CommandQuery{}))(t); command.State != proto.CommandRunning {
			t.Errorf("state %s", command.State)
		}
	})
	t.Run("a reader that has had enough ends the command", func(t *testing.T) {
		out := sup.Shell(t, fmt.Sprintf("bulkhead exec %s --id flood -- yes | head -1; echo ${PIPESTATUS[0]}", box.Name()))
		if out.Stdout != "y\n141\n" || out.Stderr != "" {
			t.Errorf("%v", out)
		}
		harness.Must(box.Wait(harness.Context(t), "flood"))(t)
	})
	t.Run("an open stdin does not hold it", func(t *testing.T) {
		for _, flags := range [][]string{{}, {"-i"}, {"-i", "-o", "json"}} {
			r, w, err := os.Pipe()
			harness.Check(t, err)
			cmd := sup.Command(t, append(append([]string{"exec", box.Name()}, flags...), "true")...)
			cmd.Stdin = r
			harness.Run(t, cmd).OK(t)
			harness.Check(t, errors.Join(r.Close(), w.Close()))
		}
	})
	t.Run("run removes its sandbox after Ctrl-C", func(t *testing.T) {
		once := sup.Sandbox(t, harness.Name("once"))
		cli := startLiveCLI(t, sup.Command(t, "run", "--name", once.Name(), "--image", sup.Image(t, harness.Busybox), "--network", "none",
			"sh", "-c", "echo ready; exec sleep 600"))
		harness.Check(t, cli.Process.Signal(os.Interrupt))
		cli.expectEnd(t, 130, "")
		if state := once.Info(t).State; state != proto.StateDeleted {
			t.Errorf("state %s", state)
		}
	})
}

func TestCLIBrokenStreamIsNeverSuccess(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	box := sup.Create(t, harness.Busybox, proto.Spec{})
	cli := startLiveCLI(t, sup.Command(t, "exec", box.Name(), "sh", "-c", "echo before; until [ -e go ]; do sleep 0.1; done; echo after; exit 6"))
	sup.Kill()
	cli.expectEnd(t, proto.ExitFailure, "")
	sup.Start(t)
	box.AwaitState(t, proto.StateRunning)
	box.Sh(t, "touch go")

	_, hint, _ := strings.Cut(cli.stderr.String(), "`")
	hint, _, _ = strings.Cut(hint, "`")
	if out := sup.Shell(t, hint); out.Code != 6 || out.Stdout != "before\nafter\n" {
		t.Errorf("the hint of %q gave %v", &cli.stderr, out)
	}
}
