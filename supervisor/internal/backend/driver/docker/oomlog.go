package docker

import (
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// An oomKill is the kernel's own account of killing an agent. The engine does not say
// whose limit was reached, and on cgroup v1 it misses the host's OOM killer altogether.
type oomKill struct {
	at     time.Time
	source driver.OOMSource
}

// lastOOMKill searches the kernel's log for the last kill of a container's agent. It finds none
// if this user may not read the log, or if the engine is on another machine.
func lastOOMKill(containerID string) (last oomKill, searched bool) {
	fd, err := unix.Open("/dev/kmsg", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return last, false
	}
	defer unix.Close(fd)
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &uptime) // fails only for a bad argument
	booted := time.Now().Add(-time.Duration(uptime.Nano()))
	// Each read gives one record. EPIPE means that older ones were overwritten meanwhile.
	for record := make([]byte, 8<<10); err == nil || err == unix.EPIPE || err == unix.EINTR; {
		var n int
		if n, err = unix.Read(fd, record); err != nil {
			continue
		}
		if kill, found := parseOOMKill(string(record[:n]), containerID, booted); found {
			last = kill
		}
	}
	return last, true
}

// parseOOMKill reads a record such as "6,901,5140900,-;oom-kill:constraint=...,oom_memcg=/a,task_memcg=/a/ID,task=NAME,pid=7".
// A kill by the host's own OOM killer has global_oom in place of oom_memcg.
func parseOOMKill(record, containerID string, booted time.Time) (kill oomKill, found bool) {
	header, message, _ := strings.Cut(record, ";")
	stamps := strings.Split(header, ",")
	message, found = strings.CutPrefix(message, "oom-kill:")
	if !found || len(stamps) < 3 {
		return kill, false
	}
	fields := map[string]string{}
	for field := range strings.SplitSeq(message, ",") {
		// A process chooses its own name, which comes late in the line, so the first of each field counts.
		if name, value, _ := strings.Cut(field, "="); fields[name] == "" {
			fields[name] = value
		}
	}
	microseconds, _ := strconv.ParseInt(stamps[2], 10, 64)
	kill = oomKill{at: booted.Add(time.Duration(microseconds) * time.Microsecond), source: driver.OOMOfHost}
	if strings.Contains(fields["oom_memcg"], containerID) {
		kill.source = driver.OOMOfSandbox
	}
	return kill, strings.Contains(fields["task_memcg"], containerID) && fields["task"] == path.Base(driver.AgentPath)
}
