package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Update implements [driver.Updater]. A sandbox with no pod gets the new limits with its next one.
func (d *Driver) Update(ctx context.Context, ref driver.Ref, settings driver.Settings) error {
	_, c, err := d.find(ctx, ref)
	if err != nil {
		return err
	}
	now, wanted := c.Settings.Spec.Limits, settings.Spec.Limits
	switch {
	case wanted.Shm != now.Shm:
		return driver.NeedsRebuild(ref.Sandbox, "the size of /dev/shm", "a pod's volumes are fixed", proto.Limits{Shm: wanted.Shm})
	case wanted.Disk != now.Disk:
		return driver.NeedsRebuild(ref.Sandbox, "the disk limit", "Kubernetes resizes only a pod's memory and processors", proto.Limits{Disk: wanted.Disk})
	}
	settings = c.Settings.Updated(settings)
	if err := cmp.Or(refuse(settings.Spec), d.checkRights(ctx, updateRights)); err != nil {
		return err
	}
	if c.State == driver.Running || c.State == driver.Pending {
		if err := d.resize(ctx, ref, c.Limits, wanted); err != nil {
			return err
		}
	}
	annotations, claim := map[string]*string{annotationUpdated: new(settings.Label())}, d.options.claimName(ref.Sandbox)
	if err := d.patchAnnotations(ctx, claims, claim, annotations); err != nil && !apierrors.IsNotFound(err) {
		return d.failure("annotate the claim", proto.CodeInternal, err)
	}
	if err := d.annotate(ctx, ref, annotations); err != nil {
		return err
	}
	return d.waitUntil(ctx, ref.Sandbox, "its claim to change", func(o *objects) bool {
		return o.claims[claim] == nil || o.claims[claim].Annotations[annotationUpdated] == *annotations[annotationUpdated]
	})
}

// resize waits until the kubelet has applied the limits. If it will not, the request is taken back,
// so that it cannot take effect later unnoticed.
func (d *Driver) resize(ctx context.Context, ref driver.Ref, from, to proto.Limits) error {
	if sameResources(guaranteed(from).Limits, guaranteed(to).Limits) {
		return nil
	}
	generation, err := d.requestResize(ctx, ref, to)
	if apierrors.IsNotFound(err) || apierrors.IsInvalid(err) {
		return driver.NeedsRebuild(ref.Sandbox, "the limits", "this cluster does not resize its pod: "+err.Error(), proto.Limits{Memory: to.Memory, CPUs: to.CPUs})
	}
	if err != nil {
		return d.failure("resize the pod", proto.CodeInternal, err)
	}
	var refusal *corev1.PodCondition
	err = d.waitUntil(ctx, ref.Sandbox, "its node to resize the pod", func(o *objects) bool {
		pod := o.pods[ref.ID]
		if pod == nil || hasEnded(pod) {
			return true
		}
		if pod.Generation < generation {
			return false
		}
		refusal = resizeRefusal(pod)
		status := sandboxStatus(pod)
		return refusal != nil || status.State.Running == nil || status.Resources != nil && sameResources(status.Resources.Limits, guaranteed(to).Limits)
	})
	if refusal != nil {
		err = driver.NeedsRebuild(ref.Sandbox, "the limits", "its node refuses: "+refusal.Message, proto.Limits{Memory: to.Memory, CPUs: to.CPUs})
	}
	if err != nil {
		_, undoErr := d.requestResize(context.WithoutCancel(ctx), ref, from)
		return errors.Join(err, d.failure("take the resize back", proto.CodeInternal, undoErr))
	}
	return nil
}

// requestResize returns the generation of the pod that has the request.
func (d *Driver) requestResize(ctx context.Context, ref driver.Ref, limits proto.Limits) (generation int64, err error) {
	var patch struct {
		Spec struct {
			Containers []corev1.Container `json:"containers"`
		} `json:"spec"`
	}
	patch.Spec.Containers = []corev1.Container{{Name: sandboxContainer, Resources: guaranteed(limits)}}
	body, _ := json.Marshal(patch) // Plain data always encodes.
	var pod corev1.Pod
	err = d.inNamespace(d.core.Patch(types.StrategicMergePatchType), pods).Name(ref.ID).SubResource(resizeSubresource).Body(body).Timeout(callTimeout).Do(ctx).Into(&pod)
	return pod.Generation, err
}

// resizeRefusal returns the condition by which the kubelet says that it cannot carry out the latest request, if it does.
func resizeRefusal(pod *corev1.Pod) *corev1.PodCondition {
	for i, c := range pod.Status.Conditions {
		refuses := c.Type == corev1.PodResizePending || c.Type == corev1.PodResizeInProgress && c.Reason == corev1.PodReasonError
		// Kubelets before 1.34 do not say which request they mean.
		if refuses && (c.ObservedGeneration == 0 || c.ObservedGeneration >= pod.Generation) {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

func sameResources(a, b corev1.ResourceList) bool {
	return a.Memory().Equal(*b.Memory()) && a.Cpu().Equal(*b.Cpu())
}

// appliedLimits replaces the limits that a resize from outside has changed.
func appliedLimits(pod *corev1.Pod, limits proto.Limits) proto.Limits {
	applied := sandboxStatus(pod).Resources
	if applied == nil {
		return limits
	}
	limits.Memory = cmp.Or(applied.Limits.Memory().Value(), limits.Memory)
	if cpu, asked := applied.Limits.Cpu(), guaranteed(limits).Limits; !cpu.IsZero() && !cpu.Equal(*asked.Cpu()) {
		limits.CPUs = float64(cpu.MilliValue()) / 1000
	}
	return limits
}

// updated applies the latest Update, if the annotations hold one.
func updated(s driver.Settings, annotations map[string]string) driver.Settings {
	if label, ok := annotations[annotationUpdated]; ok {
		return s.Updated(driver.ParseLabel(s.Spec.Name, label))
	}
	return s
}
