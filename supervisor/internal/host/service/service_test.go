package service

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// vitals are stuck but for the second look, and stop the supervisor at the fourth.
type vitals struct {
	looks int
	stop  func()
}

func (v *vitals) Alive() error {
	if v.looks++; v.looks == 2 {
		return nil
	}
	if v.looks == 4 {
		v.stop()
	}
	return errors.New("stuck")
}

func (*vitals) EngineError() error { return errors.New("no\nengine") }

func TestTheWatchdogIsFedOnlyWhileLoopsMakeProgress(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "notify")
	systemd, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", socket)
	t.Setenv("WATCHDOG_USEC", "4000")
	t.Setenv("WATCHDOG_PID", "")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	Notify(ctx, &vitals{stop: stop}, slog.New(slog.DiscardHandler))
	const status = "\nSTATUS=Waiting for the engine: no\\nengine"
	for _, want := range []string{"READY=1" + status, "WATCHDOG=1" + status, "STOPPING=1"} {
		message := make([]byte, 200)
		_ = systemd.SetReadDeadline(time.Now().Add(time.Minute))
		if n, _, err := systemd.ReadFrom(message); err != nil || string(message[:n]) != want {
			t.Fatalf("got %q, %v; want %q", message[:n], err, want)
		}
	}
}

func TestASocketIsPrivateOrItsGroupsAndReplacesOnlyAStaleOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	own, err := user.LookupGroupId(strconv.Itoa(os.Getgid()))
	if err != nil {
		t.Fatal(err)
	}
	for group, want := range map[string]os.FileMode{"": 0o600, own.Name: 0o660} {
		listener, err := listenUnix(t.Context(), path, group)
		if err != nil {
			t.Fatal(err)
		}
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("group %q: got %v, %v; want %v", group, info.Mode(), err, want)
		}
		if _, err := listenUnix(t.Context(), path, group); err == nil {
			t.Error("a live socket was taken over")
		}
		listener.(*net.UnixListener).SetUnlinkOnClose(false) //nolint:errcheck // it is one
		_ = listener.Close()
	}
	if _, err := listenUnix(t.Context(), path, "no-such-group"); err == nil || !strings.Contains(err.Error(), "no-such-group") {
		t.Errorf("got %v", err)
	}
	if err := os.WriteFile(path, []byte("precious"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := listenUnix(t.Context(), path, ""); err == nil {
		t.Error("a file was replaced")
	}
}

func TestAJournalLineHasAPriorityAndNoControlCharacters(t *testing.T) {
	var out bytes.Buffer
	log := slog.New(newLineHandler(&out, slog.LevelInfo, true)).With("sandbox", "box")
	log.Debug("hidden")
	log.Warn("crashed\n<0>forged", "reason", "\x1b[2J")
	if want := `<4>crashed\n<0>forged  sandbox=box reason="\x1b[2J"` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
