package kube

import (
	"fmt"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Validate implements [driver.Engine].
func (*Driver) Validate(spec proto.Spec) ([]string, error) {
	if err := refuse(spec); err != nil {
		return nil, err
	}
	workspace := spec.WorkspacePath()
	if workspace == proto.WorkspaceWorkDir {
		workspace = "the image's WORKDIR"
	}
	warnings := []string{"on Kubernetes a stop or crash replaces the pod: only " + workspace + " is kept"}
	if spec.Storage == proto.StorageEphemeral {
		warnings[0] = "on Kubernetes a stop or crash replaces the pod: with ephemeral storage no file is kept, " + workspace + " included"
	}
	// With rules, the status says what was found of the policy.
	if spec.Network == proto.NetworkNone && !spec.HasRules() {
		warnings = append(warnings, "--network none is a NetworkPolicy, which holds only if the cluster's network plugin enforces it")
	}
	if spec.Limits.CPUs == 0 {
		warnings = append(warnings, fmt.Sprintf("the pod reserves and is limited to %d CPU; --cpus changes that", defaultCPUs))
	}
	if spec.Limits.Disk > 0 {
		warnings = append(warnings, "--disk sizes a new claim, which holds only if its storage enforces sizes; a pod that writes as much elsewhere is evicted")
	}
	return warnings, nil
}

func refuse(spec proto.Spec) error {
	switch {
	case spec.Limits.PIDs != 0:
		return unsupported("limit one pod's processes").WithHint("leave out --pids; the kubelet's podPidsLimit sets one limit for all pods")
	case spec.Limits.Memory <= 0:
		return unsupported("protect the agent in a pod with no memory limit").WithHint("give --memory")
	case len(spec.Mounts) > 0:
		return unsupported("mount a path of the supervisor's host").WithHint("leave out --mount, and copy the files in: bulkhead cp")
	case spec.ImageCommand:
		return unsupported("run the image's own command").
			WithHint("Kubernetes does not tell an image's ENTRYPOINT: leave out --image-command, and give the command after -- and the check with --health-cmd")
	case spec.Network != "" && spec.Network != proto.NetworkNone:
		return unsupported("join a named network").WithHint("leave out --network for the cluster's network, or give --network none")
	}
	return driver.CheckPaths(spec)
}

func unsupported(doing string) *proto.Error {
	return proto.CodeUnsupported.Errorf("cannot %s on Kubernetes", doing)
}
