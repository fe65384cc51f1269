package wait

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestALockHoldsOnlyItsOwnKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks Locks[string]
		try := func(key string) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			unlock, err := locks.Lock(ctx, key)
			if err == nil {
				unlock()
			}
			return err
		}
		unlock, _ := locks.Lock(t.Context(), "a")
		if other, same := try("b"), try("a"); other != nil || !errors.Is(same, context.DeadlineExceeded) {
			t.Errorf("another key gave %v, and the same key %v", other, same)
		}
		time.AfterFunc(time.Second, unlock)
		if err := try("a"); err != nil || len(locks.held) != 0 {
			t.Errorf("after a release it gave %v, and %d locks are stored", err, len(locks.held))
		}
	})
}
