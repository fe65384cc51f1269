package app

import (
	"context"
	"os"
	"os/signal"
	"time"
)

// Catch delivers the given signals until stop. One that the parent ignores, as nohup does, stays ignored.
func Catch(wanted ...os.Signal) (signals <-chan os.Signal, stop func()) {
	caught := make(chan os.Signal, len(wanted))
	for _, s := range wanted {
		if !signal.Ignored(s) {
			signal.Notify(caught, s)
		}
	}
	return caught, func() { signal.Stop(caught) }
}

// UntilSignal calls do with a context that the next signal ends. A read of stdin or
// a write to stdout cannot be cancelled, so it stops waiting for do if it does not return soon.
func UntilSignal(ctx context.Context, signals <-chan os.Signal, do func(context.Context) error) error {
	const cleanupTimeout = 2 * time.Second
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	done := make(chan error, 1)
	go func() { done <- do(ctx) }()
	select {
	case err := <-done:
		return err
	case s := <-signals:
		cancel(InterruptedBy(s))
	}
	select {
	case err := <-done:
		return err
	case <-time.After(cleanupTimeout):
		return context.Cause(ctx)
	}
}
