// Package app is what every verb needs: a client, signals, confirmation, completion,
// local files, waiting for an operation, and the exit status of a failure.
package app

import (
	"context"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

// An App is one invocation: its streams and the flags that every verb takes.
type App struct {
	render.Output
	Stdin io.Reader
	Host  string
	// Caller is how history names this program.
	Caller string
	// Signals is set by [App.AttachedAction], for a verb that passes them on to a command.
	Signals <-chan os.Signal
	warned  []string
}

// An ActionFunc is the body of a verb.
type ActionFunc func(ctx context.Context, c *client.Client, args []string) error

// Action makes a verb's RunE. Its context ends, with an [InterruptError] as the cause, on INT, TERM or HUP.
func (a *App) Action(do ActionFunc) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		signals, stop := Catch(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		return UntilSignal(cmd.Context(), signals, func(ctx context.Context) error {
			return a.Connect(ctx, do, args)
		})
	}
}

// SandboxAction is Action for a verb whose first argument names a sandbox. The others are passed on.
func (a *App) SandboxAction(do func(ctx context.Context, box *client.Sandbox, args []string) error) func(*cobra.Command, []string) error {
	return a.Action(func(ctx context.Context, c *client.Client, args []string) error {
		return WithListHint(do(ctx, c.Sandbox(args[0]), args[1:]), args[0])
	})
}

// AttachedAction makes the RunE of a verb that relays a command. Signals do
// not end its context, but wait in a.Signals.
func (a *App) AttachedAction(do ActionFunc) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		signals, stop := Catch(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
		defer stop()
		// With SIGPIPE caught, a closed stdout fails a write, so the verb can still clean up.
		_, stopPipe := Catch(syscall.SIGPIPE)
		defer stopPipe()
		a.Signals = signals
		return a.Connect(cmd.Context(), do, args)
	}
}

func (a *App) Connect(ctx context.Context, do ActionFunc, args []string) error {
	c, err := a.newClient()
	if err != nil {
		return err
	}
	defer c.Close()
	return do(ctx, c, args)
}

func (a *App) newClient() (*client.Client, error) {
	if a.Host == "" {
		return client.FromEnv(client.WithCaller(a.Caller))
	}
	return client.New(a.Host, client.WithCaller(a.Caller), client.WithToken(os.Getenv("BULKHEAD_TOKEN")))
}

// WithShortTimeout bounds a request that a working supervisor answers at once.
func WithShortTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	const limit = 10 * time.Second
	return context.WithTimeoutCause(ctx, limit, proto.CodeDeadline.Errorf("the supervisor did not answer within %s", limit).
		WithHint("see what it is doing with `journalctl -u bulkhead`, or restart it"))
}

// WindowSize returns the size of the local terminal.
func (a *App) WindowSize() *proto.WindowSize { return render.TerminalSize(a.Stdout, a.Stderr, a.Stdin) }
