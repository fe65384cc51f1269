package kube

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// helperLifetime ends a helper pod that a supervisor left behind as it died.
const helperLifetime = 6 * time.Hour

// ReadArchive implements [driver.Files].
func (d *Driver) ReadArchive(ctx context.Context, ref driver.Ref, path string) (io.ReadCloser, error) {
	v, err := d.openFiles(ctx, ref, path, reading)
	if err != nil {
		return nil, err
	}
	archive, err := v.agent.Download(ctx, proto.FileQuery{Path: path, User: v.reader})
	if err != nil {
		v.close()
		return nil, err
	}
	return accessReader{archive, v}, nil
}

type accessReader struct {
	io.ReadCloser
	access *fileAccess
}

func (r accessReader) Close() error {
	defer r.access.close()
	return r.ReadCloser.Close()
}

// WriteArchive implements [driver.Files]. The sandbox's user owns all that it makes.
func (d *Driver) WriteArchive(ctx context.Context, ref driver.Ref, dir string, archive io.Reader) error {
	v, err := d.openFiles(ctx, ref, dir, writing)
	if err != nil {
		return err
	}
	defer v.close()
	return v.agent.Upload(ctx, proto.FileQuery{Path: dir}, archive)
}

type purpose int

const (
	reading purpose = iota
	writing
)

// A fileAccess is an agent that can reach a container's files, since Kubernetes has no API for them. It is the
// sandbox's own agent, or else one in a helper pod that is started for the purpose.
type fileAccess struct {
	agent      *client.Agent
	pod, token string
	dial       func(context.Context) (net.Conn, error)
	// reader is the user who can read most.
	reader string
	close  func()
}

func (d *Driver) openFiles(ctx context.Context, ref driver.Ref, path string, to purpose) (*fileAccess, error) {
	secret, c, err := d.find(ctx, ref)
	if err != nil {
		return nil, err
	}
	v := &fileAccess{pod: ref.ID, token: c.Token}
	v.dial = func(ctx context.Context) (net.Conn, error) { return d.dialForCopy(ctx, ref.Sandbox, v.pod) }
	v.agent, err = client.NewAgent("tcp://pod:0", client.WithToken(c.Token), client.WithDialer(v.dial))
	if err != nil {
		return nil, err
	}
	v.close = v.agent.Close
	if c.State == driver.Running {
		if c.Settings.Spec.User != "" {
			v.reader = "0" // Only then is the agent known to be root.
		}
		return v, nil
	}

	if c.Settings.Spec.Storage == proto.StorageEphemeral || !strings.HasPrefix(path+"/", c.Settings.Spec.WorkspacePath()+"/") {
		return nil, hint.With(unsupported("reach "+path+" of a sandbox that has no pod"),
			proto.Step{Action: proto.ActionStart, Sandbox: ref.Sandbox, Note: "that makes a new pod, and only a persistent workspace outlives the old one"})
	}
	helper := d.options.helperPod(secret, c.Settings, to)
	v.pod = helper.Name
	v.close = func() {
		v.agent.Close()
		_ = d.deletePod(context.WithoutCancel(ctx), ref.Sandbox, v.pod, driver.StopGrace) // If this fails, the pod ends at its deadline.
	}
	if err = d.launch(ctx, secret, helper); err == nil {
		err = d.awaitHelper(ctx, ref.Sandbox, v.pod)
	}
	if err == nil {
		err = awaitAnswer(ctx, v.agent)
	}
	if err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

// helperPod is the sandbox's pod with no main command. A reader runs the agent's image, as
// root, so that a workspace can be saved when its own image no longer starts. A writer
// needs the sandbox's image, which says who its user is.
func (o Options) helperPod(secret *corev1.Secret, s driver.Settings, to purpose) *corev1.Pod {
	s.Spec.Command, s.Spec.Env, s.Spec.Tmpfs = nil, nil, nil
	s.Spec.Limits = proto.Limits{Memory: 128 << 20, CPUs: min(cmp.Or(s.Spec.Limits.CPUs, defaultCPUs), 0.5)}
	if to == reading {
		s.Spec.Image, s.Spec.Pull, s.Spec.User = o.AgentImage, proto.PullMissing, "0"
	}
	pod := o.pod(secret, s)
	pod.Name += randomSuffix()
	if to == reading {
		// The agent's image has none of the sandbox's files to fill a new volume with.
		pod.Spec.InitContainers = pod.Spec.InitContainers[:1]
	}
	pod.Spec.ActiveDeadlineSeconds = new(int64(helperLifetime.Seconds()))
	mounts := pod.Spec.Containers[0].VolumeMounts
	// The logs on the claim are the sandbox's, and a reader must change nothing.
	mounts = slices.DeleteFunc(mounts, func(m corev1.VolumeMount) bool { return m.MountPath == driver.LogDir })
	for i := range mounts {
		mounts[i].ReadOnly = mounts[i].ReadOnly || to == reading
	}
	pod.Spec.Containers[0].VolumeMounts = mounts
	return pod
}

func (d *Driver) awaitHelper(ctx context.Context, sandbox, name string) error {
	var run driver.Container
	err := d.waitUntil(ctx, sandbox, "a pod that can reach its workspace", func(o *objects) bool {
		run = driver.Container{State: driver.Stopping}
		if pod := o.pods[name]; pod != nil {
			describeRun(&run, pod)
		}
		return run.State != driver.Pending
	})
	switch {
	case err != nil && run.State == driver.Pending:
		return fmt.Errorf("%w: %s", err, run.Waiting.Message)
	case err == nil && run.State != driver.Running:
		return proto.CodeBackupFailed.Errorf("cannot reach the workspace: the pod %s, which was started for that, has ended", name).
			WithHint("kubectl get events --namespace %s", d.options.KubeNamespace)
	}
	return err
}

// awaitAnswer waits for the agent of a pod that has just begun to run. Until it listens, a port-forward opens and then breaks.
func awaitAnswer(ctx context.Context, agent *client.Agent) error {
	for began := time.Now(); ; time.Sleep(redialPause) {
		if _, err := agent.Health(ctx); err == nil || ctx.Err() != nil || time.Since(began) > callTimeout {
			return err
		}
	}
}

// Console implements [driver.Files]. This is the only use of the kubelet's log, which
// holds no output of any command. It does not tell the two streams apart.
func (d *Driver) Console(ctx context.Context, ref driver.Ref, after time.Time) ([]driver.ConsoleLine, error) {
	request := d.inNamespace(d.core.Get(), pods).Name(ref.ID).SubResource("log").Timeout(callTimeout).
		Param("container", sandboxContainer).Param("timestamps", "true")
	console := driver.Console{After: after}
	if !after.IsZero() {
		request = request.Param("sinceTime", console.Since().UTC().Format(time.RFC3339))
	}
	log, err := request.Stream(ctx)
	if apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) {
		return nil, nil // The pod is gone, or has not started.
	}
	if err != nil {
		return nil, d.failure("read the agent's output", proto.CodeInternal, err)
	}
	defer log.Close()
	for lines := bufio.NewReaderSize(log, driver.ConsoleLineLimit); ; {
		// The rest of a longer line has no time in front, and so is dropped.
		line, _, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return console.Lines, nil
		}
		if err != nil {
			return console.Lines, d.failure("read the agent's output", proto.CodeInternal, err)
		}
		console.Add(proto.Stderr, string(line)+"\n")
	}
}
