package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// RaceVariable, when it is set, has the supervisor built with the race detector. The agent and
// the CLI are built as usual, since the agent must be static and must fit small sandboxes.
const RaceVariable = "BULKHEAD_TEST_RACE"

// DetectsRaces reports whether the run's supervisor has the race detector.
func (*Rig) DetectsRaces() bool { return os.Getenv(RaceVariable) != "" }

func (r *Rig) raceDir() string { return filepath.Join(r.Dir, "races") }

// collectRaces has every supervisor of the run write its reports to one directory. An exit
// status would not do, because most supervisors are killed.
func (r *Rig) collectRaces() error {
	if !r.DetectsRaces() {
		return nil
	}
	if os.Getenv(BinVariable) != "" {
		return fmt.Errorf("cannot build a supervisor with the race detector while %s names the programs: unset it", BinVariable)
	}
	return errors.Join(
		os.Mkdir(r.raceDir(), 0o777),
		os.Chmod(r.raceDir(), 0o777), // Some supervisors run as another user.
		os.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+filepath.Join(r.raceDir(), "report")),
	)
}

// Races returns an error that holds the race detector's reports so far, or nil if there are none.
func (r *Rig) Races() error {
	reports, err := filepath.Glob(filepath.Join(r.raceDir(), "*"))
	for _, report := range reports {
		text, readErr := os.ReadFile(report)
		err = errors.Join(err, readErr, fmt.Errorf("a supervisor reported a data race:\n%s", text))
	}
	return err
}
