package spec

import (
	"fmt"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Warnings names what is allowed in a prepared spec, but may not do what its author thinks.
func Warnings(s proto.Spec) (warnings []string) {
	for _, tmpfs := range s.Tmpfs {
		if s.Limits.Memory > 0 && tmpfs.Size >= s.Limits.Memory {
			warnings = append(warnings, fmt.Sprintf("the tmpfs at %s holds %s and counts against a memory limit of %s, so memory runs out before it is full",
				tmpfs.Path, human.Size(tmpfs.Size), human.Size(s.Limits.Memory)))
		}
	}
	if driver.WorkspaceIsTmpfs(s) {
		warnings = append(warnings, "the workspace is a tmpfs, so it is lost when the sandbox stops or crashes")
	}
	if l := s.Limits; l.Memory > 0 && l.Shm >= l.Memory {
		warnings = append(warnings, fmt.Sprintf("/dev/shm holds %s and counts against a memory limit of %s, so memory runs out before it is full",
			human.Size(l.Shm), human.Size(l.Memory)))
	}
	if s.Limits.Memory == safeMemory {
		warnings = append(warnings, "the memory limit is "+human.Size(safeMemory)+", which is the least that a sandbox gets, because its agent needs room too")
	}
	if s.CPUEnv && s.Limits.CPUs == 0 {
		warnings = append(warnings, "--cpu-env tells tools nothing without --cpus")
	}
	return warnings
}

// BeyondHost names the limits that are above what the host has. A zero in host stands for not known.
func BeyondHost(l, host proto.Limits) (warnings []string) {
	if host.Memory > 0 && l.Memory > host.Memory {
		warnings = append(warnings, fmt.Sprintf("the memory limit of %s is more than the host's %s, so the host can run out first", human.Size(l.Memory), human.Size(host.Memory)))
	}
	if host.CPUs > 0 && l.CPUs > host.CPUs {
		warnings = append(warnings, fmt.Sprintf("the limit of %g CPUs is more than the host's %g, which is all that the sandbox can use", l.CPUs, host.CPUs))
	}
	if host.PIDs > 0 && l.PIDs > host.PIDs {
		warnings = append(warnings, fmt.Sprintf("the limit of %d processes is more than the host's %d, so the host can run out first", l.PIDs, host.PIDs))
	}
	if host.Disk > 0 && l.Disk > host.Disk {
		warnings = append(warnings, fmt.Sprintf("the disk limit of %s is more than the host's disk of %s, so that can fill first", human.Size(l.Disk), human.Size(host.Disk)))
	}
	return warnings
}

// CommitWarnings names what an image made from the sandbox lacks: an engine commits no volume, mount or tmpfs.
func CommitWarnings(s proto.Spec) (warnings []string) {
	if s.Storage != proto.StorageEphemeral {
		warnings = append(warnings, "the image lacks what was written to "+s.WorkspacePath()+", since a persistent workspace is a volume; a backup saves it")
	}
	var others []string
	for _, mount := range s.Mounts {
		others = append(others, mount.Target)
	}
	for _, tmpfs := range s.Tmpfs {
		others = append(others, tmpfs.Path)
	}
	if len(others) > 0 {
		warnings = append(warnings, "the image lacks what is mounted at "+strings.Join(others, ", "))
	}
	return warnings
}
