package proto

// SupervisorHealth is a supervisor's answer to a probe.
type SupervisorHealth struct {
	// Health is degraded while the engine cannot be asked or recording fails.
	Health    Health   `json:"health"`
	Problems  []string `json:"problems,omitempty"`
	Version   string   `json:"version"`
	Driver    string   `json:"driver"`
	Namespace string   `json:"namespace"`
}

// A CheckStatus is the verdict of a check.
type CheckStatus string

// Check statuses.
const (
	CheckOK      CheckStatus = "ok"
	CheckWarning CheckStatus = "warning"
	CheckFailed  CheckStatus = "failed"
)

// A Check is one thing that a supervisor needs of its host.
type Check struct {
	Name    string      `json:"name"`
	Status  CheckStatus `json:"status"`
	Message string      `json:"message"`
	// Hint is the fix, unless the check passed.
	Hint string `json:"hint,omitempty"`
}
