package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// trialLimits are those of the trial sandbox. No try asks for more than half as much again.
// The memory has room for all the processes, also under gVisor, where each fork copies megabytes.
var trialLimits = proto.Limits{Memory: 256 << 20, PIDs: 64, CPUs: 0.5, Disk: 64 << 20}

func beyond(limit int64) int64 { return limit * 3 / 2 }

const (
	spinTime = 600 * time.Millisecond
	// cpuSlack allows for the scheduler's periods, at whose start a process runs unthrottled.
	cpuSlack = 150 * time.Millisecond

	enableControllers = "turn on the memory, pids and cpu controllers in the kernel, and delegate them to a rootless engine"
)

// A try is one thing that a sandbox must do.
type try struct {
	name string
	run  func(context.Context) proto.Check
}

func (t *trial) tries() []try {
	tries := []try{{"sandbox", t.commands}, {"restart", t.restart}}
	if t.engine.Capabilities().PIDLimit {
		tries = append(tries, try{"process-limit", t.processes})
	}
	// Memory comes last, since gVisor goes on counting it for a while after it is freed.
	return append(tries, try{"cpu-limit", t.cpu}, try{"disk-limit", t.disk}, try{"memory-limit", t.memory})
}

func passed(format string, args ...any) proto.Check {
	return verdict("", proto.CheckOK, "", format, args...)
}

// ending says how a command ended, in the middle of a sentence.
func ending(result *proto.Result) string {
	said := cmp.Or(result.Message, strings.TrimSpace(result.Stderr), "no message")
	return fmt.Sprintf("%s with status %d (%s)", result.Outcome, result.ExitStatus(), human.Cut(said, 200))
}

// write makes a file of a size, or fails.
func (t *trial) write(ctx context.Context, file string, size int64) error {
	result, err := t.strain(ctx, 0, "disk", size, file)
	if err == nil && result.ExitStatus() != 0 {
		err = fmt.Errorf("a command that writes %s ended as %s", file, ending(result))
	}
	return err
}

func (t *trial) commands(ctx context.Context) proto.Check {
	if err := t.write(ctx, path.Join(proto.Workspace, "written"), 1); err != nil {
		return failed("", err)
	}
	result, err := t.strain(ctx, 50*time.Millisecond, "cpu", stepTimeout.Milliseconds()/2)
	if err == nil && result.Outcome != proto.OutcomeTimedOut {
		err = fmt.Errorf("a command that outlasted its timeout ended as %s", ending(result))
	}
	if err != nil {
		return failed("", err)
	}
	return passed("a new sandbox ran a command, and ended another at its timeout")
}

func (t *trial) restart(ctx context.Context) proto.Check {
	files, kept := []string{path.Join(proto.Workspace, "kept")}, "its workspace"
	if t.engine.Capabilities().KeepsFiles {
		files, kept = append(files, "/kept"), "all its files"
	}
	for _, file := range files {
		if err := t.write(ctx, file, 1); err != nil {
			return failed("", err)
		}
	}
	t.disconnect()
	if err := t.engine.Stop(ctx, t.ref, driver.StopGrace); err != nil {
		return failed("", err)
	}
	if err := t.start(ctx); err != nil {
		return failed("", err)
	}
	for _, file := range files {
		archive, err := t.agent.Download(ctx, proto.FileQuery{Path: file})
		if errors.Is(err, proto.CodeFileNotFound) {
			return verdict("", proto.CheckFailed, "have the runtime write to the container's own layer; for gVisor, that is --overlay2=none", "a stop and a start lost %s", file)
		} else if err != nil {
			return failed("", err)
		}
		_ = archive.Close()
	}
	if t.engine.Capabilities().KeepsFiles {
		archive, err := t.engine.ReadArchive(ctx, t.ref, files[0])
		if err != nil {
			return verdict("", proto.CheckFailed, "with rootless Docker, put state_dir on a file system that is mounted without nosuid and nodev",
				"the engine cannot copy from a sandbox, which snapshots and the files of a stopped sandbox need: %v", err)
		}
		_ = archive.Close()
	}
	return passed("it was stopped and started, and kept %s", kept)
}

func (t *trial) memory(ctx context.Context) proto.Check {
	result, err := t.strain(ctx, 0, "memory", beyond(trialLimits.Memory))
	return judgeMemory(result, err)
}

func judgeMemory(result *proto.Result, err error) proto.Check {
	limit := human.Size(trialLimits.Memory)
	switch {
	case errors.Is(err, errEnded):
		return verdict("", proto.CheckWarning, "on Kubernetes, set singleProcessOOMKill on the kubelets; elsewhere the sandbox is restarted with its files",
			"a command that went past %s took the whole sandbox with it", limit)
	case err != nil:
		return failed("", err)
	case result.Outcome == proto.OutcomeOOMKilled:
		return passed("a command that went past %s was killed as oom_killed, and the sandbox lived", limit)
	case result.ExitStatus() == 0:
		return verdict("", proto.CheckFailed, enableControllers, "a command used %s under a limit of %s", human.Size(beyond(trialLimits.Memory)), limit)
	}
	return verdict("", proto.CheckWarning, "let containers read their own cgroup, by which the agent names a kill",
		"a command that went past %s was stopped, but reported as %s", limit, ending(result))
}

func (t *trial) processes(ctx context.Context) proto.Check {
	result, err := t.strain(ctx, 0, "processes", beyond(trialLimits.PIDs))
	if err == nil {
		_, err = t.agent.Kill(ctx, result.ID, proto.KillRequest{}) // Its children hold every PID.
	}
	return judgeProcesses(result, err)
}

func judgeProcesses(result *proto.Result, err error) proto.Check {
	limit := trialLimits.PIDs
	switch {
	case errors.Is(err, errEnded):
		return verdict("", proto.CheckWarning, "give sandboxes a --pids well above their need; one that reaches it is restarted with its files",
			"a command that went past %d processes took the whole sandbox with it", limit)
	case err != nil:
		return failed("", err)
	case slices.Contains(result.LimitsHit, proto.LimitPIDs):
		return passed("a fork past %d processes was refused and named, and the sandbox lived", limit)
	case result.ExitStatus() == 0:
		return verdict("", proto.CheckFailed, enableControllers, "a command started %d processes under a limit of %d", beyond(limit), limit)
	}
	return verdict("", proto.CheckWarning, "let containers read their own cgroup, by which the agent names a refused fork",
		"a command that went past %d processes was stopped, but reported as %s", limit, ending(result))
}

func (t *trial) cpu(ctx context.Context) proto.Check {
	result, err := t.strain(ctx, 0, "cpu", spinTime.Milliseconds())
	if err != nil {
		return failed("", err)
	}
	ran, err := time.ParseDuration(strings.TrimSpace(result.Stdout))
	if err != nil {
		return failed("", fmt.Errorf("a busy loop ended as %s", ending(result)))
	}
	return judgeCPU(ran)
}

// judgeCPU cannot fail a limit on a host so busy that the loop got less anyway.
func judgeCPU(ran time.Duration) proto.Check {
	cores := ran.Seconds() / spinTime.Seconds()
	if allowed := time.Duration(trialLimits.CPUs*float64(spinTime)) + cpuSlack; ran > allowed {
		return verdict("", proto.CheckFailed, enableControllers, "a busy loop got %.2f cores under a limit of %g", cores, trialLimits.CPUs)
	}
	return passed("a busy loop got %.2f cores under a limit of %g", cores, trialLimits.CPUs)
}

func (t *trial) disk(ctx context.Context) proto.Check {
	file := path.Join(proto.Workspace, "large")
	meter, measures := t.engine.(driver.DiskMeter)
	switch kind := t.container.DiskEnforcement; {
	case kind == proto.DiskQuota:
		result, err := t.strain(ctx, 0, "disk", beyond(trialLimits.Disk), file)
		if err != nil {
			return failed("", err)
		}
		if result.ExitStatus() == 0 {
			return verdict("", proto.CheckFailed, "check that the engine's file system is mounted with project quotas",
				"a command wrote %s under a quota of %s", human.Size(beyond(trialLimits.Disk)), human.Size(trialLimits.Disk))
		}
		return passed("--disk is a quota: a write past %s failed", human.Size(trialLimits.Disk))
	case kind == proto.DiskSoft && measures:
		const size = 1 << 20
		if err := t.write(ctx, file, size); err != nil {
			return failed("", err)
		}
		used, err := meter.DiskUsed(ctx, t.ref)
		if err != nil {
			return failed("", err)
		}
		// A file system that compresses, or has yet to place the blocks, counts less than was written.
		return passed("--disk is a soft limit, since the engine has no quotas: %s was written, and %s measured", human.Size(size), human.Size(used))
	}
	return passed("--disk sizes the workspace's claim, and a pod that writes as much elsewhere is evicted; this was not tried")
}
