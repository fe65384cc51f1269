package service

import (
	"context"
	"log/slog"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
)

// statusInterval is the time between status lines when systemd has no watchdog.
const statusInterval = 10 * time.Second

// Vitals are what systemd is told about.
type Vitals interface {
	// Alive returns nil while the supervisor's loops make progress.
	Alive() error
	// EngineError says why the engine cannot be asked.
	EngineError() error
}

// Notify tells systemd that the supervisor is ready, and feeds its watchdog until ctx ends.
// An engine that is down shows in the status line and is no reason for a restart. Under any
// other parent it returns at once.
func Notify(ctx context.Context, vitals Vitals, log *slog.Logger) {
	send := func(state string) bool {
		sent, err := daemon.SdNotify(false, state)
		if err != nil {
			log.Warn("systemd cannot be notified", "error", err)
		}
		return sent
	}
	if !send(daemon.SdNotifyReady + "\n" + statusLine(vitals)) {
		return
	}
	interval := statusInterval
	if limit, _ := daemon.SdWatchdogEnabled(false); limit > 0 { // A malformed limit counts as none.
		interval = limit / 4
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			send(daemon.SdNotifyStopping)
			return
		case <-ticker.C:
		}
		if err := vitals.Alive(); err != nil {
			log.Error("the supervisor is stuck, and lets its watchdog run out", "error", err)
		} else {
			send(daemon.SdNotifyWatchdog + "\n" + statusLine(vitals))
		}
	}
}

func statusLine(vitals Vitals) string {
	if err := vitals.EngineError(); err != nil {
		return "STATUS=Waiting for the engine: " + human.Escape(err.Error())
	}
	return "STATUS=Keeping sandboxes"
}
