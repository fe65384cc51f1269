package kube

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// changeTimeout is how long the cluster has to carry out a change, beyond any grace.
const changeTimeout = time.Minute

// Create implements [driver.Engine].
func (d *Driver) Create(ctx context.Context, s driver.Settings) (driver.Ref, error) {
	ref := driver.Ref{Sandbox: s.Spec.Name}
	if err := d.refuseSecondPrimary(ctx, ref); err != nil {
		return ref, err
	}
	var err error
	if s.Spec.Workspace, err = d.resolveWorkspace(ctx, s.Spec); err != nil {
		return ref, err
	}
	if err := driver.CheckPaths(s.Spec); err != nil {
		return ref, err
	}
	persistent := s.Spec.Storage != proto.StorageEphemeral
	if persistent {
		if err := d.create(ctx, d.core, claims, d.options.claim(s)); err != nil {
			return ref, d.failure("claim a volume", proto.CodeStartFailed, err)
		}
	}
	secret := d.options.secret(s)
	if err := d.create(ctx, d.core, secrets, secret); err != nil {
		return ref, d.failure("create the sandbox's Secret", proto.CodeStartFailed, err)
	}
	ref.ID = secret.Name
	return ref, d.waitUntil(ctx, ref.Sandbox, "its Secret and claim to show", func(o *objects) bool {
		return o.secrets[ref.ID] != nil && (!persistent || o.claims[d.options.claimName(ref.Sandbox)] != nil)
	})
}

func (d *Driver) refuseSecondPrimary(ctx context.Context, ref driver.Ref) error {
	seen, err := d.Observe(ctx, ref.Sandbox)
	if err == nil && seen.Primary != nil && seen.Primary.ID != ref.ID {
		return proto.CodeSandboxExists.Errorf("cannot give %s a second container: it has %s", ref.Sandbox, seen.Primary.Name)
	}
	return err
}

// Start implements [driver.Engine].
func (d *Driver) Start(ctx context.Context, ref driver.Ref) error {
	secret, c, err := d.find(ctx, ref)
	if err != nil || c.State == driver.Running || c.State == driver.Pending {
		return err
	}
	if err := d.deletePod(ctx, ref.Sandbox, ref.ID, driver.StopGrace); err != nil {
		return err
	}
	now := stamp(time.Now())
	pod := d.options.pod(secret, c.Settings)
	pod.Annotations = map[string]string{annotationStarted: *now}
	if err := d.launch(ctx, secret, pod); err != nil {
		return err
	}
	return d.annotate(ctx, ref, map[string]*string{annotationStarted: now, annotationStopped: nil})
}

// launch creates the network policy at each start, so that no pod runs without it.
func (d *Driver) launch(ctx context.Context, secret *corev1.Secret, pod *corev1.Pod) error {
	spec := settingsOf(secret).Spec
	if spec.Network == proto.NetworkNone {
		if err := d.create(ctx, d.networking, policies, d.options.policy(secret)); err != nil {
			return d.failure("create the NetworkPolicy", proto.CodeStartFailed, err)
		}
	}
	if err := d.create(ctx, d.core, pods, pod); err != nil {
		return d.failure("create the pod", proto.CodeStartFailed, err)
	}
	return d.waitUntil(ctx, spec.Name, "its pod to show", func(o *objects) bool {
		last := o.last[pod.Name] // The pod may have started and been deleted already.
		return o.pods[pod.Name] != nil || last != nil && last.Annotations[annotationStarted] == pod.Annotations[annotationStarted]
	})
}

// Stop implements [driver.Engine]. It annotates the Secret first, which tells this deletion apart from an eviction.
func (d *Driver) Stop(ctx context.Context, ref driver.Ref, grace time.Duration) error {
	_, c, err := d.find(ctx, ref)
	if err != nil || c.State == driver.Created {
		return err
	}
	if err := d.annotate(ctx, ref, map[string]*string{annotationStopped: stamp(time.Now())}); err != nil {
		return err
	}
	return d.deletePod(ctx, ref.Sandbox, ref.ID, grace)
}

// Park implements [driver.Engine].
func (d *Driver) Park(ctx context.Context, ref driver.Ref, at time.Time) error {
	return d.annotate(ctx, ref, map[string]*string{annotationParked: stamp(at.Truncate(time.Second))})
}

// Unpark implements [driver.Engine].
func (d *Driver) Unpark(ctx context.Context, ref driver.Ref) error {
	if err := d.refuseSecondPrimary(ctx, ref); err != nil {
		return err
	}
	return d.annotate(ctx, ref, map[string]*string{annotationParked: nil})
}

// Remove implements [driver.Engine]. The Secret goes last, so a pod that lingers is still seen.
func (d *Driver) Remove(ctx context.Context, ref driver.Ref) error {
	if err := d.Stop(ctx, ref, 0); err != nil && !errors.Is(err, proto.CodeSandboxMissing) {
		return err
	}
	if err := d.delete(ctx, secrets, ref.ID, &metav1.DeleteOptions{}); err != nil {
		return d.failure("delete the sandbox's Secret", proto.CodeInternal, err)
	}
	return d.waitUntil(ctx, ref.Sandbox, "its Secret to go", func(o *objects) bool { return o.secrets[ref.ID] == nil })
}

// RemoveVolume implements [driver.Engine].
func (d *Driver) RemoveVolume(ctx context.Context, sandbox string) error {
	if err := d.deletePod(ctx, sandbox, d.options.workDirPodName(sandbox), 0); err != nil {
		return err
	}
	seen, err := d.Observe(ctx, sandbox)
	if err != nil || seen.Volume == nil {
		return err
	}
	if err := d.delete(ctx, claims, seen.Volume.Name, &metav1.DeleteOptions{}); err != nil {
		return d.failure("delete the claim", proto.CodeInternal, err)
	}
	return d.waitUntil(ctx, sandbox, "its claim to go", func(o *objects) bool { return o.claims[seen.Volume.Name] == nil })
}

// deletePod waits until the kubelet has confirmed the end. It never forces: a pod on a
// lost node may still be writing to its volume.
func (d *Driver) deletePod(ctx context.Context, sandbox, name string, grace time.Duration) error {
	var pod *corev1.Pod
	if err := d.view.read(ctx, func() { pod = d.view.of(sandbox).pods[name] }); err != nil || pod == nil {
		return err
	}
	seconds := max(int64(grace.Seconds()), 1) // A grace of zero would force the deletion.
	if err := d.delete(ctx, pods, name, &metav1.DeleteOptions{GracePeriodSeconds: &seconds}); err != nil {
		return d.failure("delete the pod", proto.CodeInternal, err)
	}
	return d.waitUntil(ctx, sandbox, "its pod to end on "+pod.Spec.NodeName, func(o *objects) bool { return o.pods[name] == nil })
}

// find returns a container's Secret and description.
func (d *Driver) find(ctx context.Context, ref driver.Ref) (secret *corev1.Secret, c *driver.Container, err error) {
	err = d.view.read(ctx, func() {
		o := d.view.of(ref.Sandbox)
		if secret = o.secrets[ref.ID]; secret != nil {
			c = describe(secret, o.pods[ref.ID], o.last[ref.ID])
		}
	})
	if err == nil && secret == nil {
		err = missing(ref)
	}
	return secret, c, err
}

func missing(ref driver.Ref) error {
	return proto.CodeSandboxMissing.Errorf("cannot find the Secret %s, which stood for the sandbox's container", ref.ID)
}

func stamp(at time.Time) *string { return new(at.UTC().Format(time.RFC3339Nano)) }

// annotate removes the annotations whose value is nil.
func (d *Driver) annotate(ctx context.Context, ref driver.Ref, annotations map[string]*string) error {
	err := d.patchAnnotations(ctx, secrets, ref.ID, annotations)
	if apierrors.IsNotFound(err) {
		return missing(ref)
	}
	if err != nil {
		return d.failure("annotate the sandbox's Secret", proto.CodeInternal, err)
	}
	return d.waitUntil(ctx, ref.Sandbox, "its Secret to change", func(o *objects) bool {
		secret := o.secrets[ref.ID]
		if secret == nil {
			return true
		}
		for key, want := range annotations {
			if got, ok := secret.Annotations[key]; ok != (want != nil) || ok && got != *want {
				return false
			}
		}
		return true
	})
}

func (d *Driver) patchAnnotations(ctx context.Context, resource, name string, annotations map[string]*string) error {
	patch, _ := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": annotations}}) // Strings always encode.
	return d.inNamespace(d.core.Patch(types.MergePatchType), resource).Name(name).Body(patch).Timeout(callTimeout).Do(ctx).Error()
}

// create succeeds if the object is there already.
func (d *Driver) create(ctx context.Context, group *rest.RESTClient, resource string, object runtime.Object) error {
	err := d.inNamespace(group.Post(), resource).Body(object).Timeout(callTimeout).Do(ctx).Error()
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// delete succeeds if the object is gone already.
func (d *Driver) delete(ctx context.Context, resource, name string, options *metav1.DeleteOptions) error {
	err := d.inNamespace(d.core.Delete(), resource).Name(name).Body(options).Timeout(callTimeout).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// waitUntil waits until the view shows a change, so that the next observation does too.
func (d *Driver) waitUntil(ctx context.Context, sandbox, what string, done func(*objects) bool) error {
	wait, cancel := context.WithTimeout(ctx, driver.StopGrace+changeTimeout)
	defer cancel()
	err := d.view.await(wait, func() bool { return done(d.view.of(sandbox)) })
	if err != nil && errors.Is(wait.Err(), context.DeadlineExceeded) {
		return proto.CodeDeadline.Errorf("cannot go on with %s: still waiting for %s", sandbox, what).
			WithHint("kubectl describe --namespace %s pods,pvc --selector %s=%s", d.options.KubeNamespace, driver.LabelSandbox, sandbox)
	}
	return err
}
