package proto

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"testing"
	"time"
)

func TestErrorOfKeepsCodeAndHintThroughWrapping(t *testing.T) {
	err := fmt.Errorf("cannot start: %w", CodeImageNotFound.Errorf("no image: %w", fs.ErrNotExist).WithHint("pull %s", "it"))
	wire := ErrorOf(err)
	if wire.Code != CodeImageNotFound || wire.Hint != "pull it" || wire.Message != "cannot start: no image: file does not exist" {
		t.Errorf("got %+v", wire)
	}
	if !errors.Is(err, CodeImageNotFound) || !errors.Is(err, fs.ErrNotExist) || errors.Is(err, CodeBusy) {
		t.Errorf("errors.Is is wrong about %v", err)
	}
	if got := ErrorOf(fmt.Errorf("full: %w", CodeBusy)).Code; got != CodeBusy {
		t.Errorf("a wrapped code gave %s", got)
	}
	if got := ErrorOf(fs.ErrClosed).Code; got != CodeInternal {
		t.Errorf("a plain error gave %s", got)
	}
}

func TestExitStatus(t *testing.T) {
	for want, result := range map[int]Result{
		3:   {Outcome: OutcomeExited, ExitCode: new(3)},
		137: {Outcome: OutcomeOOMKilled, ExitCode: new(137)},
		124: {Outcome: OutcomeTimedOut},
		125: {Outcome: OutcomeLost},
		126: {Outcome: OutcomeNotStarted, Error: &Error{Code: CodeNotExecutable}},
		127: {Outcome: OutcomeNotStarted, Error: &Error{Code: CodeProgramNotFound}},
	} {
		if got := result.ExitStatus(); got != want {
			t.Errorf("%+v exits %d, want %d", result, got, want)
		}
	}
}

func TestMillisNeverLosesALimit(t *testing.T) {
	if got := MillisOf(time.Microsecond); got != 1 {
		t.Errorf("a microsecond is %d ms", got)
	}
	if got := Millis(math.MaxInt64).Duration(); got < 200*365*24*time.Hour {
		t.Errorf("the longest limit became %v", got)
	}
}

func TestFillKeepsAValueInItsSegment(t *testing.T) {
	if got := RouteKill.Fill("../x?y"); got != "/commands/..%2Fx%3Fy/kill" {
		t.Errorf("got %s", got)
	}
}

func FuzzParseFrame(f *testing.F) {
	f.Add([]byte("\x01hello"))
	f.Add([]byte("\x03"))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, message []byte) {
		channel, data, err := ParseFrame(message)
		if err == nil && (channel > ChannelStderr || !bytes.Equal(append([]byte{byte(channel)}, data...), message)) {
			t.Errorf("%q gave channel %d and %q", message, channel, data)
		}
	})
}
