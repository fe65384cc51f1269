package app

import (
	"context"
	"errors"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
)

func TestSignalEndsAVerbThatIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals, stdin := make(chan os.Signal, 1), make(chan error)
		defer close(stdin)
		signals <- syscall.SIGTERM
		err := UntilSignal(t.Context(), signals, func(context.Context) error { return <-stdin })
		if stopped, _ := errors.AsType[InterruptError](err); stopped.status() != 143 {
			t.Errorf("got %v", err)
		}
	})
}
