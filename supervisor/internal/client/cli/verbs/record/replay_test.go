package record

import (
	"testing"
	"time"
)

func TestReplayReadsATimeInTheUsersZone(t *testing.T) {
	for _, call := range []string{"42", "cmd-1f", "step:7", "30m"} {
		if got, _ := parseLastCall(call); got != call {
			t.Errorf("%s became %s", call, got)
		}
	}
	want := time.Date(2026, 3, 1, 14, 2, 0, 0, time.Local).Format(time.RFC3339)
	if got, _ := parseLastCall("2026-03-01 14:02"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
