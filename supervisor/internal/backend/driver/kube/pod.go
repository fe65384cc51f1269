package kube

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	sandboxContainer = "sandbox"
	installContainer = "install-agent"
	seedContainer    = "seed-workspace"

	agentVolume      = "agent"
	dataVolume       = "data"
	workspaceSubPath = "workspace"

	// agentPort is below the range for outgoing connections, and away from those that servers favour.
	agentPort = 28471
	// defaultCPUs is for a spec with no CPU limit, since a Guaranteed pod must have one.
	defaultCPUs   = 1
	tokenVariable = "BULKHEAD_TOKEN"
)

// pod is one run of the container that secret stands for.
func (o Options) pod(secret *corev1.Secret, s driver.Settings) *corev1.Pod {
	volumes, mounts := o.storage(s.Spec)
	// The image's user is not known here, so new volumes are opened to any.
	install := o.installer(s.Spec, driver.LogDir)
	install.VolumeMounts = append(install.VolumeMounts, logMount)
	var seeders []corev1.Container
	switch {
	case hasTmpfs(s.Spec, s.Spec.WorkspacePath()):
	case s.Spec.Workspace == "":
		// An agent image of the first release cannot copy the image's files, so the default workspace starts empty.
		install.Args = append(install.Args, proto.Workspace)
		install.VolumeMounts = append(install.VolumeMounts, workspaceMount(s.Spec))
	default:
		seeders = append(seeders, seeder(s.Spec))
	}

	sandbox := corev1.Container{
		Name:            sandboxContainer,
		Image:           s.Spec.Image,
		ImagePullPolicy: pullPolicy(s.Spec.Pull),
		Command:         []string{driver.AgentPath},
		Env:             environment(secret.Name, s),
		VolumeMounts:    append([]corev1.VolumeMount{agentMount()}, mounts...),
		Resources:       guaranteed(s.Spec.Limits),
		// The kubelet's signal is SIGTERM, which the agent ignores.
		Lifecycle: &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{driver.AgentPath, "stop"}}}},
	}
	args := []string{"--listen", "tcp://:" + strconv.Itoa(agentPort), "--stop-status", strconv.Itoa(exitStopped)}
	if s.Spec.User != "" {
		args, sandbox.SecurityContext = append(args, "--user", s.Spec.User), asRoot()
	}
	if o.PodPIDsLimit > 0 {
		args = append(args, "--pid-limit", strconv.FormatInt(o.PodPIDsLimit, 10))
	}
	sandbox.Args = literal(s.AgentArgs(args...)...)
	spec := podSpec(s.Spec, append([]corev1.Container{install}, seeders...), sandbox, volumes)
	if s.Spec.HasRules() {
		// The cluster's search domains would turn each lookup into several that the rules refuse.
		spec.DNSPolicy, spec.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: []string{egress.Resolver.String()}}
	}
	return &corev1.Pod{ObjectMeta: o.ownedMeta(secret), Spec: spec}
}

func podSpec(spec proto.Spec, initContainers []corev1.Container, main corev1.Container, volumes []corev1.Volume) corev1.PodSpec {
	var class *string
	if spec.Runtime != "" {
		class = &spec.Runtime
	}
	return corev1.PodSpec{
		RuntimeClassName:              class,
		InitContainers:                initContainers,
		Containers:                    []corev1.Container{main},
		Volumes:                       append(volumes, emptyDir(agentVolume, corev1.EmptyDirVolumeSource{})),
		RestartPolicy:                 corev1.RestartPolicyNever, // The supervisor does the recovery.
		TerminationGracePeriodSeconds: new(int64(driver.StopGrace.Seconds())),
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		SecurityContext:               &corev1.PodSecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
	}
}

// installer is the init container that copies the agent into the pod, and opens some directories to all users.
func (o Options) installer(spec proto.Spec, open ...string) corev1.Container {
	return corev1.Container{
		Name:                     installContainer,
		Image:                    o.AgentImage,
		Args:                     append([]string{"install", driver.AgentPath}, open...),
		VolumeMounts:             []corev1.VolumeMount{{Name: agentVolume, MountPath: path.Dir(driver.AgentPath)}},
		Resources:                guaranteed(spec.Limits),
		SecurityContext:          asRoot(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// literal keeps the kubelet from expanding $(NAME) in arguments.
func literal(args ...string) []string {
	escaped := make([]string, len(args))
	for i, arg := range args {
		escaped[i] = strings.ReplaceAll(arg, "$", "$$")
	}
	return escaped
}

func asRoot() *corev1.SecurityContext {
	return &corev1.SecurityContext{RunAsUser: new(int64(0)), RunAsGroup: new(int64(0))}
}

func agentMount() corev1.VolumeMount {
	return corev1.VolumeMount{Name: agentVolume, MountPath: path.Dir(driver.AgentPath), ReadOnly: true}
}

var logMount = corev1.VolumeMount{Name: dataVolume, SubPath: "logs", MountPath: driver.LogDir}

func workspaceMount(spec proto.Spec) corev1.VolumeMount {
	return corev1.VolumeMount{Name: dataVolume, SubPath: workspaceSubPath, MountPath: spec.WorkspacePath()}
}

// storage keeps the agent's logs beside the workspace, so that a pod's last records are
// served by the next one.
func (o Options) storage(spec proto.Spec) ([]corev1.Volume, []corev1.VolumeMount) {
	data := emptyDir(dataVolume, corev1.EmptyDirVolumeSource{})
	if spec.Storage != proto.StorageEphemeral {
		data.VolumeSource = corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: o.claimName(spec.Name)}}
	}
	volumes, mounts := []corev1.Volume{data}, []corev1.VolumeMount{logMount}
	if !hasTmpfs(spec, spec.WorkspacePath()) {
		mounts = append(mounts, workspaceMount(spec))
	}
	tmpfs := spec.Tmpfs
	if spec.Limits.Shm > 0 {
		tmpfs = append(slices.Clip(tmpfs), proto.Tmpfs{Path: driver.ShmDir, Size: spec.Limits.Shm})
	}
	for i, t := range tmpfs {
		volume := emptyDir("tmpfs-"+strconv.Itoa(i), corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: size(t.Size)})
		volumes, mounts = append(volumes, volume), append(mounts, corev1.VolumeMount{Name: volume.Name, MountPath: t.Path})
	}
	return volumes, mounts
}

func hasTmpfs(spec proto.Spec, at string) bool {
	for _, t := range spec.Tmpfs {
		if path.Clean(t.Path) == at {
			return true
		}
	}
	return false
}

func emptyDir(name string, source corev1.EmptyDirVolumeSource) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &source}}
}

// guaranteed sets requests equal to limits, which every container of the pod must do. The
// kubelet then gives the agent an OOM score of -997. In the other classes it gives one
// near 1000, where the agent's children could not be put above it.
func guaranteed(limits proto.Limits) corev1.ResourceRequirements {
	list := corev1.ResourceList{
		corev1.ResourceMemory: *size(limits.Memory),
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(math.Ceil(cmp.Or(limits.CPUs, defaultCPUs)*1000)), resource.DecimalSI),
	}
	if limits.Disk > 0 {
		list[corev1.ResourceEphemeralStorage] = *size(limits.Disk)
	}
	return corev1.ResourceRequirements{Requests: list, Limits: list}
}

// environment takes every value of the spec's from the Secret, so that none shows in the pod.
func environment(secret string, s driver.Settings) []corev1.EnvVar {
	from := func(name, key string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key},
		}}
	}
	env := []corev1.EnvVar{from(tokenVariable, keyToken)}
	for i, name := range envNames(s) {
		env = append(env, from(name, envKey(i)))
	}
	for _, entry := range s.CPUEnv() {
		name, value, _ := strings.Cut(entry, "=")
		env = append(env, corev1.EnvVar{Name: name, Value: value})
	}
	return env
}

func pullPolicy(pull proto.Pull) corev1.PullPolicy {
	switch pull {
	case proto.PullAlways:
		return corev1.PullAlways
	case proto.PullNever:
		return corev1.PullNever
	default:
		return corev1.PullIfNotPresent
	}
}
