package kube

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Annotations of a container's Secret, each a time. A pod has the first too.
const (
	annotationStarted = "bulkhead.started"
	annotationStopped = "bulkhead.stopped"
	annotationParked  = "bulkhead.parked"
)

// annotationUpdated holds, on a Secret or a claim, the settings of the latest Update. What they were made with cannot change.
const annotationUpdated = "bulkhead.updated"

// Keys of a container's Secret, beside those of [envKey].
const (
	keyToken    = "token"
	keySettings = "settings"
)

const defaultClaimSize = 10 << 30

// labelContainer names, on a pod, the Secret that it runs.
const labelContainer = "bulkhead.container"

// supervisorLabels select the pods that may reach a sandbox that has no network.
var supervisorLabels = map[string]string{"app.kubernetes.io/name": "bulkhead-supervisor"}

// namePrefix starts the names of a sandbox's objects. Those allow fewer characters than a
// sandbox's name does, so a hash tells similar names apart.
func (o Options) namePrefix(sandbox string) string {
	readable := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(sandbox))
	sum := sha256.Sum256([]byte(o.Namespace + "/" + sandbox))
	return fmt.Sprintf("%.36s-%x", readable, sum[:5])
}

func (o Options) claimName(sandbox string) string { return o.namePrefix(sandbox) + "-workspace" }

func (o Options) workDirPodName(sandbox string) string { return o.namePrefix(sandbox) + "-workdir" }

func randomSuffix() string { return "-" + strings.ToLower(rand.Text()[:5]) }

func (o Options) meta(name, sandbox string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{
		driver.LabelNamespace: o.Namespace, driver.LabelSandbox: sandbox, "app.kubernetes.io/managed-by": "bulkhead",
	}}
}

// ownedMeta makes the Secret own an object, so that the cluster deletes the two together.
func (o Options) ownedMeta(secret *corev1.Secret) metav1.ObjectMeta {
	meta := o.meta(secret.Name, secret.Labels[driver.LabelSandbox])
	meta.Labels[labelContainer] = secret.Name
	// With a controller, `kubectl drain` evicts a pod without --force.
	meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: secret.Name, UID: secret.UID, Controller: new(true)}}
	return meta
}

func envKey(index int) string { return "env-" + strconv.Itoa(index) }

func envNames(s driver.Settings) []string { return slices.Sorted(maps.Keys(s.Spec.Env)) }

func (o Options) secret(s driver.Settings) *corev1.Secret {
	settings, _ := json.Marshal(s) // Plain data always encodes.
	data := map[string][]byte{keyToken: []byte(rand.Text()), keySettings: settings}
	for i, name := range envNames(s) {
		data[envKey(i)] = []byte(s.Spec.Env[name])
	}
	return &corev1.Secret{
		ObjectMeta: o.meta(o.namePrefix(s.Spec.Name)+randomSuffix(), s.Spec.Name),
		Immutable:  new(true), // The kubelet does not have to watch an immutable Secret.
		Data:       data,
	}
}

func (o Options) claim(s driver.Settings) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: o.meta(o.claimName(s.Spec.Name), s.Spec.Name),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceStorage: *size(cmp.Or(s.Spec.Limits.Disk, o.ClaimSize, defaultClaimSize))},
			},
		},
	}
	claim.Annotations = map[string]string{driver.LabelSettings: s.Label()}
	if o.StorageClass != "" {
		claim.Spec.StorageClassName = &o.StorageClass
	}
	return claim
}

func size(bytes int64) *resource.Quantity { return resource.NewQuantity(bytes, resource.BinarySI) }

// policy lets nothing out, and only the supervisor in. A port-forward enters through the
// pod's own loopback, which no policy covers.
func (o Options) policy(secret *corev1.Secret) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{
		ObjectMeta: o.ownedMeta(secret),
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{labelContainer: secret.Name}},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress},
			Ingress: []networkingv1.NetworkPolicyIngressRule{{
				From:  []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{MatchLabels: supervisorLabels}}},
				Ports: []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromInt32(agentPort))}},
			}},
		},
	}
}
