package proto

import "time"

// Routes of reports.
var (
	RouteReport        = route("report", ScopeSupervisor, "GET /report", "", reads)
	RouteReportCSV     = route("report_csv", ScopeSupervisor, "GET /report.csv", "", reads)
	RouteReportPage    = route("report_page", ScopeSupervisor, "GET /report.html", "", reads)
	RouteDiagnosisPage = route("diagnosis_page", ScopeSandbox, "GET /diagnosis.html", "", reads)
)

// A ReportQuery picks the sandboxes of a report, deleted ones included.
type ReportQuery struct {
	// Labels are KEY or KEY=VALUE, and all must match.
	Labels []string `query:"label"`
	// Since leaves out the sandboxes that were deleted before it, and Until those that were created after it.
	Since time.Time `query:"since"`
	Until time.Time `query:"until"`
}

// A Report says which failures among many sandboxes were the workload's, and which the infrastructure's.
type Report struct {
	GeneratedAt time.Time    `json:"generated_at"`
	Totals      ReportTotals `json:"totals"`
	// Causes has infrastructure faults first, and the commonest cause of each fault first.
	Causes []CauseCount `json:"causes"`
	// Incidents are oldest first.
	Incidents []Incident `json:"incidents"`
	// Images are the ten with the most faults.
	Images []ReportImage `json:"images"`
	// Commands are the ten to which most workload faults are put down.
	Commands []ReportCommand `json:"commands"`
	// Limits has an entry for each resource that was measured or ran out.
	Limits []ReportLimit `json:"limits"`
	// Sandboxes are oldest first.
	Sandboxes []ReportRow `json:"sandboxes"`
	// Warnings say where the record itself is incomplete.
	Warnings []string `json:"warnings,omitempty"`
}

// ReportTotals count sandboxes by their fault.
type ReportTotals struct {
	Sandboxes      int `json:"sandboxes"`
	None           int `json:"none"`
	Workload       int `json:"workload"`
	Infrastructure int `json:"infrastructure"`
}

// A CauseCount is the number of sandboxes that have one fault and cause.
type CauseCount struct {
	Fault     Fault `json:"fault"`
	Cause     Cause `json:"cause"`
	Sandboxes int   `json:"sandboxes"`
}

// An Incident is two or more infrastructure faults, each within 30 seconds of the one before.
type Incident struct {
	// Number starts at 1 in each report.
	Number int       `json:"number"`
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	// Sandboxes counts those that it struck, and Existing those of the report that existed at the time.
	Sandboxes int          `json:"sandboxes"`
	Existing  int          `json:"existing"`
	Causes    []CauseCount `json:"causes"`
}

// A ReportImage sums up the sandboxes of one image.
type ReportImage struct {
	Image  string       `json:"image"`
	Totals ReportTotals `json:"totals"`
	Causes []CauseCount `json:"causes"`
}

// A ReportCommand sums up the workload faults that are put down to one command's text.
type ReportCommand struct {
	Command   string       `json:"command"`
	Sandboxes int          `json:"sandboxes"`
	Causes    []CauseCount `json:"causes"`
}

// A ReportLimit compares the peak use of a resource with its limits. Amounts are bytes, or processes and threads.
type ReportLimit struct {
	Resource Limit `json:"resource"`
	// Measured counts the sandboxes that never ran out. Median, P99 and Peak are of their peaks.
	Measured int   `json:"measured"`
	Median   int64 `json:"median"`
	P99      int64 `json:"p99"`
	Peak     int64 `json:"peak"`
	// Enough is a limit that would have done for all of those: Peak and a quarter more, rounded up.
	Enough int64 `json:"enough"`
	// RanOut counts the sandboxes that reached their limit, whose need is therefore not known.
	RanOut int `json:"ran_out"`
	// RanOutAt is the highest limit that one of those had at its end.
	RanOutAt int64 `json:"ran_out_at"`
}

// A ReportRow is one sandbox in a report.
type ReportRow struct {
	Name   string            `json:"name"`
	ID     string            `json:"id"`
	Image  string            `json:"image"`
	Labels map[string]string `json:"labels,omitempty"`
	State  State             `json:"state"`
	// Fault and Cause are those of its status. Cause, At and Summary are left out where the fault is none.
	Fault   Fault     `json:"fault"`
	Cause   Cause     `json:"cause,omitempty"`
	At      time.Time `json:"at,omitzero"`
	Summary string    `json:"summary,omitempty"`
	// Command is the first suspect of a workload fault, or a command that an infrastructure fault cut off.
	Command string `json:"command,omitempty"`
	// Incident is the number of the incident that its fault belongs to, if any.
	Incident  int       `json:"incident,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	DeletedAt time.Time `json:"deleted_at,omitzero"`
	// Limits are the last that it had.
	Limits Limits  `json:"limits"`
	Peak   PeakUse `json:"peak"`
	// LimitsHit is what it ran out of at any time, whatever its fault.
	LimitsHit []Limit `json:"limits_hit,omitempty"`
}

// PeakUse is the most that a sandbox was seen to use. A figure that was never measured is left out.
type PeakUse struct {
	Memory int64 `json:"memory_bytes,omitempty"`
	PIDs   int64 `json:"pids,omitempty"`
	// Disk is measured only under a disk limit.
	Disk int64 `json:"disk_bytes,omitempty"`
	// CPUPercent is 100 for one core.
	CPUPercent float64 `json:"cpu_percent,omitempty"`
}
