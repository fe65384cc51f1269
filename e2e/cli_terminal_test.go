package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A cliTerminal is the CLI on a pty of 30 rows and 100 columns.
type cliTerminal struct {
	cmd           *exec.Cmd
	keyboard, tty *os.File
	modes         unix.Termios
	mu            sync.Mutex
	unread        string
}

func startCLITerminal(t *testing.T, cmd *exec.Cmd) *cliTerminal {
	t.Helper()
	keyboard, tty, err := pty.Open()
	harness.Check(t, err)
	t.Cleanup(func() { _, _ = tty.Close(), keyboard.Close() })
	term := &cliTerminal{cmd: cmd, keyboard: keyboard, tty: tty}
	term.resize(t, 30, 100)
	term.modes = term.currentModes(t)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.Env = append(cmd.Env, "TERM=xterm", "NO_COLOR=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	harness.Check(t, cmd.Start())
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, err := keyboard.Read(buffer)
			if err != nil {
				return
			}
			term.mu.Lock()
			term.unread += string(buffer[:n])
			term.mu.Unlock()
		}
	}()
	return term
}

func (c *cliTerminal) currentModes(t *testing.T) unix.Termios {
	t.Helper()
	return *harness.Must(unix.IoctlGetTermios(int(c.tty.Fd()), unix.TCGETS))(t)
}

func (c *cliTerminal) resize(t *testing.T, rows, cols uint16) {
	t.Helper()
	harness.Check(t, pty.Setsize(c.keyboard, &pty.Winsize{Rows: rows, Cols: cols}))
}

func (c *cliTerminal) press(t *testing.T, keys string) {
	t.Helper()
	harness.Must(c.keyboard.WriteString(keys))(t)
}

// expect waits for text, and drops what came up to its end.
func (c *cliTerminal) expect(t *testing.T, text string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%q on the terminal", text), func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		_, after, found := strings.Cut(c.unread, text)
		if !found {
			return fmt.Errorf("it shows %q", c.unread)
		}
		c.unread = after
		return nil
	})
}

// expectEnd also requires that the terminal is as it was found.
func (c *cliTerminal) expectEnd(t *testing.T, status int) {
	t.Helper()
	_ = c.cmd.Wait()
	if c.cmd.ProcessState.ExitCode() != status {
		t.Errorf("%v, want status %d", c.cmd.ProcessState, status)
	}
	if modes := c.currentModes(t); modes != c.modes {
		t.Errorf("the terminal was left as %+v, not %+v", modes, c.modes)
	}
}

func TestCLIOnATerminal(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.Busybox, proto.Spec{})
	start := func(t *testing.T, args ...string) *cliTerminal {
		t.Helper()
		return startCLITerminal(t, sup.Command(t, args...))
	}

	t.Run("size and resize", func(t *testing.T) {
		term := start(t, "exec", "-it", box.Name(), "sh", "-c", `stty size; until [ "$(stty size)" = "40 120" ]; do sleep 0.05; done; exit 3`)
		term.expect(t, "30 100\r\n")
		term.resize(t, 40, 120)
		term.expectEnd(t, 3)
	})
	t.Run("keys go to the command", func(t *testing.T) {
		term := start(t, "exec", "-it", box.Name(), "--env", "PS1=ask>", "sh")
		term.expect(t, "ask>")
		term.press(t, "sh -c 'echo $((6*7)); exec sleep 600'\r")
		term.expect(t, "42")
		term.press(t, "\x1a")
		term.expect(t, "Stopped")
		term.expect(t, "ask>")
		term.press(t, "kill -9 %1; sh -c 'echo $((7*8)); exec sleep 600'\r")
		term.expect(t, "56")
		term.press(t, "\x03")
		term.expect(t, "ask>")
		term.press(t, "echo status $?\r")
		term.expect(t, "status 130")
		term.expect(t, "ask>")
		term.press(t, "\x04")
		term.expectEnd(t, 0)
	})
	t.Run("a signal restores the terminal and hangs up", func(t *testing.T) {
		term := start(t, "exec", "-it", box.Name(), "--id", "hung-up", "sh", "-c", "echo ready; exec sleep 600")
		term.expect(t, "ready")
		harness.Check(t, term.cmd.Process.Signal(syscall.SIGTERM))
		term.expectEnd(t, 143)
		if result := harness.Must(box.Wait(harness.Context(t), "hung-up"))(t); result.ExitStatus() != 129 {
			t.Errorf("%+v", result)
		}
	})
	t.Run("attach takes keys until the detach key", func(t *testing.T) {
		sup.CLI(t, "exec", "-dit", box.Name(), "--id", "repl", "sh", "-c", "echo ready; while read n; do echo $((n*2)); done").OK(t)
		for _, round := range [][2]string{{"21\r", "42"}, {"50\r", "100"}} {
			term := start(t, "attach", "-i", box.Name(), "repl")
			term.expect(t, "ready")
			term.press(t, round[0])
			term.expect(t, round[1])
			term.press(t, "\x1d")
			term.expect(t, "still running")
			term.expectEnd(t, 0)
		}
	})
	t.Run("colour", func(t *testing.T) {
		term := start(t, "status", box.Name())
		term.expect(t, "\x1b[32mrunning\x1b[0m")
		term.expectEnd(t, 0)
	})
	t.Run("the sandbox's death restores the terminal", func(t *testing.T) {
		term := start(t, "exec", "-it", box.Name(), "sh", "-c", "echo ready; exec sleep 600")
		term.expect(t, "ready")
		sup.Docker(t, "kill", box.Container(t))
		term.expect(t, "bulkhead diagnose")
		term.expectEnd(t, proto.ExitFailure)
	})
	t.Run("rm asks first", func(t *testing.T) {
		for _, round := range []struct {
			keys    string
			status  int
			deleted bool
		}{{"\r", 1, false}, {"\x03", 130, false}, {" Y\r", 0, true}} {
			term := start(t, "rm", box.Name())
			term.expect(t, "[y/N] ")
			term.press(t, round.keys)
			term.expectEnd(t, round.status)
			if state := box.Info(t).State; (state == proto.StateDeleted) != round.deleted {
				t.Errorf("after %q it is %s", round.keys, state)
			}
		}
	})
}
