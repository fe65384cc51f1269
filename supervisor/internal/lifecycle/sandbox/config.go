package sandbox

import (
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/admission"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// Config tunes a Manager. Start from [DefaultConfig].
type Config struct {
	Namespace string
	spec.Defaults

	// ProbeInterval is the time between probes of an agent, and between runs of a health command.
	ProbeInterval time.Duration
	// ProbeTimeout is how long either may take.
	ProbeTimeout time.Duration
	// FailureThreshold is how many of either must fail in a row to change a sandbox's health.
	FailureThreshold int
	// UnresponsiveGrace is how long an agent may stay unresponsive before it is restarted.
	UnresponsiveGrace time.Duration

	// ResyncInterval is the time between full scans of the engine, which catch the events that were missed.
	ResyncInterval time.Duration
	// PauseGrace is how long a pause from outside lasts before it is undone.
	PauseGrace time.Duration
	// PendingDeadline is how long a sandbox may be pending with no progress.
	PendingDeadline time.Duration

	// Backoff is the wait before the second restart in a row. It doubles up to MaxBackoff.
	Backoff    time.Duration
	MaxBackoff time.Duration
	// CrashLimit is how many crashes in a row end in quarantine.
	CrashLimit int
	// StableAfter is how long a sandbox must stay up for its crashes to be forgotten.
	StableAfter time.Duration

	// Workers is how many operations bring sandboxes up at once. As many again may take
	// them down, and as many recoveries run, so that slow pulls delay neither. MaxQueued is
	// how many more operations may wait.
	Workers   int
	MaxQueued int
	// Admission is the most that the limits of running sandboxes may add up to. A create
	// that does not fit waits for up to AdmissionDeadline.
	Admission         admission.Share
	AdmissionDeadline time.Duration
	// Retention is how long deleted sandboxes and ended operations stay readable.
	Retention time.Duration
}

// DefaultConfig returns the settings of a supervisor with no config file.
func DefaultConfig() Config {
	return Config{
		Namespace:         "default",
		Defaults:          spec.Defaults{Limits: proto.Limits{Memory: 2 << 30, PIDs: 1024}},
		ProbeInterval:     5 * time.Second,
		ProbeTimeout:      5 * time.Second,
		FailureThreshold:  3,
		UnresponsiveGrace: 30 * time.Second,
		ResyncInterval:    30 * time.Second,
		PauseGrace:        time.Minute,
		PendingDeadline:   2 * time.Minute,
		Backoff:           time.Second,
		MaxBackoff:        30 * time.Second,
		CrashLimit:        5,
		StableAfter:       time.Minute,
		Workers:           16,
		MaxQueued:         1024,
		AdmissionDeadline: 10 * time.Minute,
		Retention:         7 * 24 * time.Hour,
	}
}
