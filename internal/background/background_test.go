package background

import (
	"context"
	"strings"
	"testing"
)

func TestAPanicIsReportedAndTheProcessGoesOn(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for name, start := range map[string]func(func()){
		"Go":        Go,
		"AfterFunc": func(work func()) { AfterFunc(0, work) },
		"AfterDone": func(work func()) { AfterDone(ended, work) },
	} {
		start(func() { panic("a bug under " + name) })
		if report := <-Panics(); !strings.Contains(report, "a bug under "+name) || !strings.Contains(report, "background_test.go") {
			t.Errorf("%s reported %q, want the panic's value and its stack", name, report)
		}
	}
}

func TestALoopIsCalledAgainAfterAPanic(t *testing.T) {
	calls, again := 0, make(chan struct{})
	Loop(func() {
		if calls++; calls == 1 {
			panic("a bug in a loop")
		}
		close(again)
	})
	<-again
	if report := <-Panics(); !strings.Contains(report, "a bug in a loop") {
		t.Errorf("got the report %q", report)
	}
}
