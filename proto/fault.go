package proto

// A Fault says who is to blame for what went wrong.
type Fault string

// Faults. Infrastructure outranks workload.
const (
	// FaultNone covers commands that ran and exited, whatever their status or text, and a wanted kill, stop or delete.
	FaultNone Fault = "none"
	// FaultWorkload means that what ran in the sandbox did it, as by a timeout or by using up a limit.
	FaultWorkload Fault = "workload"
	// FaultInfrastructure means that the work was cut from outside, so its result says nothing about it.
	FaultInfrastructure Fault = "infrastructure"
)

// A Hit is the evidence that a resource ran out while a command ran.
type Hit struct {
	Resource Limit `json:"resource"`
	// Path names the file system, for a disk.
	Path string `json:"path,omitempty"`
	// Host is true if the host ran out, and not the sandbox: the OOM kill came with the sandbox
	// under its limit, or the full disk holds little that the sandbox wrote.
	Host bool `json:"host,omitempty"`
	// Unsure is true if the counters cannot tell which of the two ran out. It then counts as the sandbox.
	Unsure bool `json:"unsure,omitempty"`
}
