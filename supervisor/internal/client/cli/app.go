// Package cli is the bulkhead command. Each verb has a file, and reaches the
// supervisor only through package client.
//
// A verb writes its result with [app.print] or [app.table], and returns its failure
// for [Main] to render. Results go to stdout, and all else to stderr.
package cli

import (
	"context"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// An app is one invocation: its streams and the flags that every verb takes.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	host           string
	// caller is how history names this program.
	caller string
	format format
	// signals is set for a verb that stands in for a command, and passes them on.
	signals <-chan os.Signal
}

// Main runs one command line and returns the status to exit with.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, caller: "cli"}
	root := a.root()
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	return a.fail(cmd, args, err)
}

// An action is the body of a verb.
type action func(ctx context.Context, c *client.Client, args []string) error

// run makes a verb's RunE. Its context ends, with an [interrupted] as the cause, when the user says so.
func (a *app) run(do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		signals, stop := catch(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		return untilSignal(cmd.Context(), signals, func(ctx context.Context) error {
			return a.connect(ctx, do, args)
		})
	}
}

// runOnSandbox is run for a verb whose first argument names a sandbox. The others are passed on.
func (a *app) runOnSandbox(do func(ctx context.Context, box *client.Sandbox, args []string) error) func(*cobra.Command, []string) error {
	return a.run(func(ctx context.Context, c *client.Client, args []string) error {
		return withListHint(do(ctx, c.Sandbox(args[0]), args[1:]), args[0])
	})
}

// runAttached makes the RunE of a verb that stands in for a command. Signals do
// not end its context, but wait in a.signals.
func (a *app) runAttached(do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		signals, stop := catch(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
		defer stop()
		// Caught, a closed stdout fails a write instead of ending the process before it has cleaned up.
		_, stopPipe := catch(syscall.SIGPIPE)
		defer stopPipe()
		a.signals = signals
		return a.connect(cmd.Context(), do, args)
	}
}

func (a *app) connect(ctx context.Context, do action, args []string) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	defer c.Close()
	return do(ctx, c, args)
}

func (a *app) client() (*client.Client, error) {
	if a.host == "" {
		return client.FromEnv(client.WithCaller(a.caller))
	}
	return client.New(a.host, client.WithCaller(a.caller), client.WithToken(os.Getenv("BULKHEAD_TOKEN")))
}

// withinProbe bounds a request that a working supervisor answers at once.
func withinProbe(ctx context.Context) (context.Context, context.CancelFunc) {
	const limit = 10 * time.Second
	return context.WithTimeoutCause(ctx, limit, proto.CodeDeadline.Errorf("the supervisor did not answer within %s", limit).
		WithHint("see what it is doing with `journalctl -u bulkhead`, or restart it"))
}
