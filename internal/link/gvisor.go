package link

// Under gVisor an agent cannot see the sandbox's cgroup, and enforces the limits itself. The supervisor
// keeps each as a number in a file beside the socket, and rewrites it in place. Zero is no limit.
const (
	MemoryLimitFile = "memory-limit"
	PIDLimitFile    = "pid-limit"
)

// TmpPlaceholder is put in a container before each start, since gVisor mounts a tmpfs on a /tmp that is empty.
const TmpPlaceholder = "/tmp/.bulkhead-placeholder"
