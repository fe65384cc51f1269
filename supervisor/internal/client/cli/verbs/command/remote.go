package command

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
)

const (
	// A user who sends signalsToKill signals, each within maxSignalGap of the last, wants the command gone.
	signalsToKill = 3
	maxSignalGap  = 2 * time.Second
	// termGrace is how long a command may take to obey a forwarded TERM or HUP.
	termGrace = 10 * time.Second
	// startLag is the pause before a signal that arrived before its command is sent again.
	startLag = 20 * time.Millisecond
)

// signalNames has each signal that is passed on.
var signalNames = map[syscall.Signal]string{syscall.SIGINT: "SIGINT", syscall.SIGTERM: "SIGTERM", syscall.SIGHUP: "SIGHUP", syscall.SIGQUIT: "SIGQUIT"}

// A remoteCommand is the command that this process relays.
type remoteCommand struct {
	box *client.Sandbox
	id  string
	// onTerminal is true if keys reach it through a terminal, so that a signal here is not a key.
	onTerminal bool
}

// forward passes signals on until ctx ends, or until it returns why this process should wait no longer.
func (r remoteCommand) forward(ctx context.Context, signals <-chan os.Signal) error {
	var last app.InterruptError
	var lastAt time.Time
	var overdue <-chan time.Time
	for inARow := 0; inARow < signalsToKill; {
		select {
		case <-ctx.Done():
			return nil
		case <-overdue:
			inARow = signalsToKill
			continue
		case s := <-signals:
			last = app.InterruptedBy(s)
		}
		if r.onTerminal {
			return last
		}
		if time.Since(lastAt) > maxSignalGap {
			inARow = 0
		}
		inARow, lastAt = inARow+1, time.Now()
		if err := r.signal(ctx, last.Signal); err != nil {
			return r.signalFailed(err)
		}
		if overdue == nil && (last.Signal == syscall.SIGTERM || last.Signal == syscall.SIGHUP) {
			overdue = time.After(termGrace)
		}
	}
	if err := r.kill(ctx, "its caller was interrupted"); err != nil {
		return r.signalFailed(err)
	}
	return last
}

func (r remoteCommand) signal(ctx context.Context, s syscall.Signal) error {
	ctx, cancel := app.WithShortTimeout(ctx)
	defer cancel()
	for {
		_, err := r.box.Signal(ctx, r.id, signalNames[s])
		if errors.Is(err, proto.CodeCommandEnded) {
			return nil
		}
		if !errors.Is(err, proto.CodeCommandNotFound) {
			return err
		}
		time.Sleep(startLag)
	}
}

// hangUp does what closing a terminal's window does.
func (r remoteCommand) hangUp(ctx context.Context) {
	ctx, cancel := app.WithShortTimeout(context.WithoutCancel(ctx))
	defer cancel()
	_, _ = r.box.Signal(ctx, r.id, "SIGHUP") // it may have ended, or never started
}

func (r remoteCommand) kill(ctx context.Context, reason string) error {
	ctx, cancel := app.WithShortTimeout(ctx)
	defer cancel()
	_, err := r.box.Kill(ctx, r.id, proto.KillRequest{Grace: proto.MillisOf(time.Second), Reason: reason})
	return err
}

func (r remoteCommand) signalFailed(err error) error {
	return hint.With(proto.ErrorOf(err).Code.Errorf("cannot pass the signal on: %s", err),
		proto.Step{Action: proto.ActionKill, Sandbox: r.box.Name(), ID: r.id, Note: "the command may still be running"})
}
