package kube

import (
	"cmp"
	"context"
	"errors"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-sandbox/bulkhead/internal/workspacedir"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	// seedMount is where the seeder sees the whole volume.
	seedMount = "/.bulkhead-volume"
	// workDirTimeout bounds the scheduling and the pull of the pod that reads an image's WORKDIR.
	workDirTimeout = 4 * time.Minute
)

// seeder is the init container that fills a new volume from the image, as Docker does by itself.
func seeder(spec proto.Spec) corev1.Container {
	c := agentInImage(seedContainer, spec, "seed", spec.Workspace, path.Join(seedMount, workspaceSubPath))
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: dataVolume, MountPath: seedMount})
	return c
}

// agentInImage runs one of the agent's subcommands among the files of the sandbox's image.
func agentInImage(name string, spec proto.Spec, args ...string) corev1.Container {
	return corev1.Container{
		Name:                     name,
		Image:                    spec.Image,
		ImagePullPolicy:          pullPolicy(spec.Pull),
		Command:                  []string{driver.AgentPath},
		Args:                     literal(args...),
		VolumeMounts:             []corev1.VolumeMount{agentMount()},
		Resources:                guaranteed(spec.Limits),
		SecurityContext:          asRoot(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// resolveWorkspace replaces [proto.WorkspaceWorkDir] with the image's WORKDIR.
func (d *Driver) resolveWorkspace(ctx context.Context, spec proto.Spec) (string, error) {
	if spec.Workspace != proto.WorkspaceWorkDir {
		return spec.Workspace, nil
	}
	dir, err := d.readWorkDir(ctx, spec)
	if err != nil {
		return "", err
	}
	if dir == "/" {
		return proto.Workspace, nil // The image has no WORKDIR, so commands start in the default workspace.
	}
	return dir, workspacedir.CheckWorkDir(dir)
}

// readWorkDir runs the image in a pod of its own, because the API tells nothing of an image's settings.
func (d *Driver) readWorkDir(ctx context.Context, spec proto.Spec) (string, error) {
	name := d.options.workDirPodName(spec.Name)
	if err := d.deletePod(ctx, spec.Name, name, 0); err != nil { // A crash may have left one.
		return "", err
	}
	reader := agentInImage(sandboxContainer, spec, "workdir", corev1.TerminationMessagePathDefault)
	pod := &corev1.Pod{ObjectMeta: d.options.meta(name, spec.Name), Spec: podSpec(spec, []corev1.Container{d.options.installer(spec)}, reader, nil)}
	if err := d.create(ctx, d.core, pods, pod); err != nil {
		return "", d.failure("create the pod that reads the image's WORKDIR", proto.CodeStartFailed, err)
	}
	defer d.delete(context.WithoutCancel(ctx), pods, name, &metav1.DeleteOptions{}) //nolint:errcheck // RemoveVolume tries again.

	wait, cancel := context.WithTimeout(ctx, workDirTimeout)
	defer cancel()
	var waiting proto.Reason
	err := d.view.await(wait, func() bool {
		if seen := d.view.of(spec.Name).pods[name]; seen != nil {
			pod, waiting = seen, waitingOf(seen)
		}
		return hasEnded(pod) || sandboxStatus(pod).State.Terminated != nil || waiting.Code == proto.ReasonPullFailed || waiting.Code == proto.ReasonStartFailed
	})
	code, why := proto.CodeStartFailed, waiting.Message
	switch exit := sandboxStatus(pod).State.Terminated; {
	case err != nil && !errors.Is(wait.Err(), context.DeadlineExceeded):
		return "", err
	case exit != nil && exit.ExitCode == 0 && path.IsAbs(exit.Message):
		return path.Clean(exit.Message), nil
	case exit != nil || hasEnded(pod):
		why = cmp.Or(endOf(pod).Message, "its pod has failed")
	case waiting.Code == proto.ReasonPullFailed:
		code = proto.CodePullFailed
	}
	return "", code.Errorf("cannot read the WORKDIR of %s: %s", spec.Image, why).WithHint("check the image's name, or give --workspace the path itself")
}
