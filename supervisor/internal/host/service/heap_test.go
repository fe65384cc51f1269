package service

import "testing"

func TestOnlyASmallHeapGetsMoreThanHalfItsSizeForGarbage(t *testing.T) {
	for live, want := range map[uint64]int{0: 300, 4 << 20: 300, 12 << 20: 100, 24 << 20: 50, 1 << 30: 50} {
		if got := gcPercent(live); got != want {
			t.Errorf("gcPercent(%d) = %d, want %d", live, got, want)
		}
	}
}
