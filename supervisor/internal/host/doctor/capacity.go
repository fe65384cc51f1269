package doctor

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// What one idle sandbox takes of its host.
const (
	// tasksEach are the threads of the agent and of the engine's shim, and a shell with a command.
	tasksEach = 40
	// descriptorsEach are the supervisor's: a link, connections, logs and counters.
	descriptorsEach = 16
	// memoryEach is a small sandbox's. A limit that allows as many as the memory does is no reason to warn.
	memoryEach = 128 << 20
)

// hostLimits are the settings of the kernel and of this process that cap the number of sandboxes. Zero stands for not known.
type hostLimits struct {
	memory, pidMax, threadsMax, descriptors int64
	// inotifyInstances is set on cgroup v2, where the engine takes one for each container to watch for OOM kills.
	inotifyInstances int64
}

func readHostLimits(onThisHost bool) (limits hostLimits) {
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil {
		limits.descriptors = int64(min(files.Cur, 1<<40))
	}
	var system unix.Sysinfo_t
	if unix.Sysinfo(&system) == nil {
		limits.memory = int64(system.Totalram) * int64(system.Unit)
	}
	if !onThisHost {
		return limits
	}
	limits.pidMax, limits.threadsMax = sysctl("kernel/pid_max"), sysctl("kernel/threads-max")
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		limits.inotifyInstances = sysctl("fs/inotify/max_user_instances")
	}
	return limits
}

func sysctl(name string) int64 {
	text, _ := os.ReadFile("/proc/sys/" + name) // One that cannot be read is not known.
	value, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return value
}

// A ceiling is the number of sandboxes that one setting allows.
type ceiling struct {
	setting     string
	value, each int64
	// fix takes a new value.
	fix string
}

func (c ceiling) sandboxes() int64 { return c.value / c.each }

func (c ceiling) String() string {
	return fmt.Sprintf("%s of %d allows about %d sandboxes", c.setting, c.value, c.sandboxes())
}

func capacity(limits hostLimits) proto.Check {
	const name, mostPIDs = "capacity", 1 << 22
	ceilings := slices.DeleteFunc([]ceiling{
		{"kernel.pid_max", limits.pidMax, tasksEach, "sudo sysctl -w kernel.pid_max=%d"},
		{"kernel.threads-max", limits.threadsMax, tasksEach, "sudo sysctl -w kernel.threads-max=%d"},
		{"fs.inotify.max_user_instances", limits.inotifyInstances, 1, "sudo sysctl -w fs.inotify.max_user_instances=%d"},
		{"the supervisor's descriptor limit", limits.descriptors, descriptorsEach, "start the supervisor under `ulimit -n %d`, or set LimitNOFILE in its unit"},
	}, func(c ceiling) bool { return c.value == 0 })
	if len(ceilings) == 0 {
		return verdict(name, proto.CheckWarning, "mount /proc for the supervisor", "cannot read the host's limits")
	}
	slices.SortFunc(ceilings, func(a, b ceiling) int { return cmp.Compare(a.sandboxes(), b.sandboxes()) })
	room := limits.memory / memoryEach
	var findings, fixes []string
	for _, c := range ceilings {
		if c.sandboxes() < room {
			findings, fixes = append(findings, c.String()), append(fixes, fmt.Sprintf(c.fix, min(2*room*c.each, mostPIDs)))
		}
	}
	if len(findings) == 0 {
		return verdict(name, proto.CheckOK, "", "the lowest limit is not in the way: %s", ceilings[0])
	}
	return verdict(name, proto.CheckWarning, strings.Join(fixes, "; "), "%s; the memory would hold %d of %s", strings.Join(findings, ", and "), room, human.Size(memoryEach))
}
