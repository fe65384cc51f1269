package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Observe implements [driver.Engine]. It asks the server nothing.
func (d *Driver) Observe(ctx context.Context, sandbox string) (driver.Observation, error) {
	var seen driver.Observation
	err := d.view.read(ctx, func() { seen = d.observation(sandbox) })
	return seen, err
}

// List implements [driver.Engine].
func (d *Driver) List(ctx context.Context) (map[string]driver.Observation, error) {
	all := map[string]driver.Observation{}
	err := d.view.read(ctx, func() {
		for sandbox := range d.view.sandboxes {
			if seen := d.observation(sandbox); !seen.Empty() {
				all[sandbox] = seen
			}
		}
	})
	return all, err
}

// observation must be called with the view locked.
func (d *Driver) observation(sandbox string) driver.Observation {
	o := d.view.of(sandbox)
	var containers []*driver.Container
	for name, secret := range o.secrets {
		if strings.HasPrefix(name, d.options.namePrefix(sandbox)+"-") {
			containers = append(containers, describe(secret, o.pods[name], o.last[name]))
		}
	}
	var volumes []*driver.Volume
	if claim := o.claims[d.options.claimName(sandbox)]; claim != nil {
		settings := driver.ParseLabel(sandbox, claim.Annotations[driver.LabelSettings])
		volumes = append(volumes, &driver.Volume{Name: claim.Name, Settings: updated(settings, claim.Annotations)})
	}
	return driver.Gather(containers, volumes, "")[sandbox]
}

// describe takes a container's pod, and the last state that shows how that pod or the one before it ended. Both may be nil.
func describe(secret *corev1.Secret, pod, last *corev1.Pod) *driver.Container {
	c := &driver.Container{
		Ref:       driver.Ref{Sandbox: secret.Labels[driver.LabelSandbox], ID: secret.Name},
		Name:      secret.Name,
		StartedAt: timeOf(secret.Annotations[annotationStarted]),
		ParkedAt:  timeOf(secret.Annotations[annotationParked]),
		Settings:  settingsOf(secret),
		Token:     string(secret.Data[keyToken]),
	}
	c.Limits = c.Settings.Spec.Limits
	if c.Limits.Disk > 0 {
		c.DiskEnforcement = proto.DiskEviction
	}
	stoppedAt := timeOf(secret.Annotations[annotationStopped])
	switch {
	case pod != nil:
		describeRun(c, pod)
	case !stoppedAt.IsZero():
		c.State, c.End = driver.Exited, &driver.End{At: stoppedAt, ExitCode: -1, Stopped: true}
	case c.StartedAt.IsZero():
		c.State = driver.Created
	case last != nil:
		c.State, c.End = driver.Exited, endOf(last)
	default:
		c.State = driver.Exited
		c.End = &driver.End{ExitCode: -1, Preempted: true, Message: "the pod was deleted while the supervisor was not watching"}
	}
	return c
}

func describeRun(c *driver.Container, pod *corev1.Pod) {
	c.StartedAt = timeOf(pod.Annotations[annotationStarted])
	status := sandboxStatus(pod)
	switch {
	case endedByItself(pod):
		c.State, c.End = driver.Exited, endOf(pod)
	case pod.DeletionTimestamp != nil || status.State.Terminated != nil: // The kubelet reports the reason later, with the phase.
		c.State = driver.Stopping
	case status.State.Running != nil && pod.Status.PodIP != "":
		c.State, c.IP = driver.Running, pod.Status.PodIP
		c.Limits = appliedLimits(pod, c.Limits)
		if strings.Contains(status.ImageID, "@") {
			c.ImageDigest = strings.TrimPrefix(status.ImageID, "docker-pullable://")
		}
	default:
		c.State, c.Waiting = driver.Pending, waitingOf(pod)
	}
}

func settingsOf(secret *corev1.Secret) driver.Settings {
	var s driver.Settings
	_ = json.Unmarshal(secret.Data[keySettings], &s) // A damaged Secret must still be listed, so that it can be deleted.
	s.Spec.Name = secret.Labels[driver.LabelSandbox]
	return updated(s, secret.Annotations)
}

func timeOf(text string) time.Time {
	at, _ := time.Parse(time.RFC3339Nano, text) // The zero time stands for never.
	return at
}

func sandboxStatus(pod *corev1.Pod) corev1.ContainerStatus {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == sandboxContainer {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	for i, c := range pod.Status.Conditions {
		if c.Type == kind && c.Status == status {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

func waitingOf(pod *corev1.Pod) proto.Reason {
	if c := condition(pod, corev1.PodScheduled, corev1.ConditionFalse); c != nil {
		return proto.Reason{Code: proto.ReasonUnschedulable, Message: "no node can take the pod: " + cmp.Or(c.Message, c.Reason)}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := status.State.Waiting
		if waiting == nil {
			continue
		}
		switch why := cmp.Or(waiting.Message, waiting.Reason); waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError", "RegistryUnavailable":
			return proto.Reason{Code: proto.ReasonPullFailed, Message: "cannot pull " + status.Image + ": " + why}
		case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
			return proto.Reason{Code: proto.ReasonStartFailed, Message: why}
		}
	}
	switch {
	case pod.Spec.NodeName == "":
		return proto.Reason{Code: proto.ReasonStarting, Message: "waiting for the scheduler"}
	case condition(pod, corev1.PodInitialized, corev1.ConditionTrue) == nil:
		return proto.Reason{Code: proto.ReasonStarting, Message: "preparing the pod's volumes, network and agent on " + pod.Spec.NodeName}
	}
	return proto.Reason{Code: proto.ReasonStarting, Message: "pulling or starting the image on " + pod.Spec.NodeName}
}

const (
	exitKilled = 137
	// exitStopped is the agent's status after an orderly stop. With 0 the pod would have
	// succeeded, and the kubelet would forget that it evicted it, and why.
	exitStopped = 143
	// exitLost is what a runtime records for a container that was running when its node went down.
	exitLost = 255
)

func endOf(pod *corev1.Pod) *driver.End {
	end := &driver.End{ExitCode: -1, Message: pod.Status.Message}
	last := sandboxStatus(pod).State.Terminated
	for _, init := range pod.Status.InitContainerStatuses {
		if failed := init.State.Terminated; failed != nil && failed.ExitCode != 0 {
			last = failed
			doing := "copy the agent"
			if init.Name == seedContainer {
				doing = "fill the workspace"
			}
			end.Message = "cannot " + doing + " from " + init.Image + ": " + strings.TrimSpace(cmp.Or(failed.Message, failed.Reason))
		}
	}
	if last != nil {
		end.At, end.ExitCode, end.Message = endOfSecond(last.FinishedAt.Time), int(last.ExitCode), cmp.Or(end.Message, last.Message)
	}
	if end.ExitCode == exitStopped {
		end.ExitCode = 0 // Other engines report an orderly stop as 0.
	}
	if disruption := condition(pod, corev1.DisruptionTarget, corev1.ConditionTrue); disruption != nil {
		end.Preempted, end.Message = true, "the pod was evicted: "+cmp.Or(disruption.Message, disruption.Reason)
		return end
	}
	// The kubelet gives a pod a reason of its own when it evicts it or turns it away.
	if pod.Status.Reason != "" {
		end.Preempted, end.Message = true, "the node ended the pod ("+pod.Status.Reason+"): "+pod.Status.Message
		return end
	}
	if !endedByItself(pod) {
		end.Preempted, end.Message = true, "the pod was deleted"
		return end
	}
	// A runtime says OOMKilled after any kill of the run, so the agent must have been killed too.
	end.OOM = end.ExitCode == exitKilled && last.Reason == "OOMKilled"
	end.EngineRestarted = end.ExitCode == exitLost
	return end
}

// endOfSecond is the end of the second that the API gives, so that a command which began in
// that second does not seem to come after it.
func endOfSecond(second time.Time) time.Time {
	if second.IsZero() {
		return second
	}
	return second.Add(time.Second - time.Millisecond)
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// endedByItself is true of a pod that had ended before anyone deleted it.
func endedByItself(pod *corev1.Pod) bool { return hasEnded(pod) && pod.DeletionTimestamp == nil }
