package memory

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func nothingToReclaim() bool { return false }

func fill(s *Share) (taken int64) {
	for s.Take(TransferSize) {
		taken += TransferSize
	}
	return taken
}

func TestAllSharesTogetherTakeAboutHalfOfTheLimit(t *testing.T) {
	for _, limit := range []int64{24 << 20, 128 << 20, 1 << 30} {
		for first := range 7 {
			b := NewBudget(Follow(func() int64 { return limit }, func(int64) {}), nothingToReclaim)
			var total int64
			for i, share := range slices.Concat(b.shares[first:], b.shares[:first]) {
				taken := fill(share)
				if total += taken; i == 0 && taken != share.Limit() || i == 1 && taken == 0 {
					t.Errorf("in %d MiB, share %d got %d bytes as number %d", limit>>20, first+i, taken, i+1)
				}
			}
			if total > limit/2+5<<20 || total > limit*9/16 || min(b.Transfers.Used(), b.Commands.Used(), b.Connections.Used()) == 0 || !b.Output.Take(SmallOutput) {
				t.Errorf("in %d MiB, all took %d MiB, or nothing was left for a rescue", limit>>20, total>>20)
			}
		}
	}
}

func TestOldOutputGivesWayToAnotherShareOnlyIfThatHelps(t *testing.T) {
	var b *Budget
	reclaimed := 0
	b = NewBudget(Fixed(8<<20), func() bool {
		reclaimed++
		b.Output.Return(1 << 20)
		return true
	})
	b.Output.Take(b.Output.Limit())
	if !b.Requests.Take(8<<20) || b.Requests.Take(1<<20) || reclaimed != 2 {
		t.Errorf("requests hold %d bytes after %d MiB were reclaimed, want 8 MiB after 2", b.Requests.Used(), reclaimed)
	}
}

func TestASmallClaimWaitsBehindALargeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		share := NewBudget(Fixed(8<<20), nothingToReclaim).Requests
		share.Take(1 << 20)
		large := make(chan error)
		go func() { large <- share.Await(t.Context(), 8<<20, Forever) }()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := share.Await(ctx, 1<<20, Forever); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the small claim gave %v", err)
		}
		share.Return(1 << 20)
		if err := <-large; err != nil || share.Used() != 8<<20 {
			t.Errorf("the large claim gave %v, with %d bytes in use", err, share.Used())
		}
	})
}

func TestAClaimWaitsWhileTheQueueMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const whole, patience = 8 << 20, 10 * time.Second
		share := NewBudget(Fixed(whole), nothingToReclaim).Requests
		share.Take(whole)
		claims := make(chan error)
		for range 4 {
			go func() { claims <- share.Await(t.Context(), whole, patience) }()
		}
		for i := range 3 {
			time.Sleep(patience - time.Second)
			share.Return(whole)
			if err := <-claims; err != nil {
				t.Fatalf("claim %d gave %v", i, err)
			}
		}
		lastServed := time.Now()
		if err := <-claims; !errors.Is(err, errStalled) || time.Since(lastServed) != patience {
			t.Errorf("the last claim gave %v after %v", err, time.Since(lastServed))
		}
	})
}

func TestTheSizeFollowsTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit int64
		var announced []int64
		size := Follow(func() int64 { return limit }, func(size int64) { announced = append(announced, size>>20) })
		for _, limit = range []int64{0, 64 << 20, 64 << 20, 28 << 20, 8 << 20} {
			size()
			time.Sleep(rereadAfter)
		}
		if want := []int64{256, 16, 6, 4}; !slices.Equal(announced, want) {
			t.Errorf("got sizes of %v MiB, want %v", announced, want)
		}
	})
}
