package docker

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	// labelHelper names the sandbox that a helper works on.
	labelHelper  = "bulkhead.helper"
	helperInfix  = ".helper-"
	helperMemory = 1 << 30
	// helperTimeout bounds the start of a helper, and the wait for one to clean up after itself.
	helperTimeout = time.Minute
	// removalGrace is that wait when the sandbox's container is about to be removed.
	removalGrace = 2 * time.Second
)

// copyCapabilities are those of the engine's defaults that it takes to read and make any file.
var copyCapabilities = []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP", "SYS_CHROOT"}

// A helper is a container that runs one job of the agent's binary on its standard streams. It has only
// the capabilities that the job needs. It ends at the latest when its stdin closes, also if the
// supervisor dies, and the engine then removes it.
type helper struct {
	name string
	of   driver.Ref
	// cut ends the job, and gives its reader the cause.
	cut context.CancelCauseFunc
	// gone is closed once the container is removed, or was never made.
	gone chan struct{}
}

// helpers are those that this process has made and that still exist.
type helpers struct {
	mu   sync.Mutex
	open []*helper
}

func (s *helpers) add(h *helper) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = append(s.open, h)
}

func (s *helpers) drop(h *helper) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = slices.DeleteFunc(s.open, func(other *helper) bool { return other == h })
	close(h.gone)
}

func (s *helpers) list() []*helper {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.open)
}

func (d *Driver) newHelper(of driver.Ref, cut context.CancelCauseFunc) *helper {
	h := &helper{name: d.names.container(of.Sandbox) + helperInfix + strings.ToLower(rand.Text()[:8]), of: of, cut: cut, gone: make(chan struct{})}
	d.helpers.add(h)
	return h
}

// runHelper starts a job in a new helper. Closing the output waits until the helper is gone.
func (d *Driver) runHelper(ctx context.Context, ref driver.Ref, raw container.InspectResponse, mounts []mount.Mount, request io.Reader) (io.ReadCloser, error) {
	ctx, cut := context.WithCancelCause(ctx)
	h, lasting := d.newHelper(ref, cut), context.WithoutCancel(ctx)
	streams, err := d.startHelper(lasting, h, raw.Image, []string{"copy", helperRoot}, container.HostConfig{
		NetworkMode: proto.NetworkNone, CapAdd: copyCapabilities, Mounts: mounts,
	})
	if err == nil {
		if err = d.checkUnchanged(lasting, raw, mounts); err != nil {
			streams.Close()
			d.removeHelper(lasting, h.name)
		}
	}
	if err != nil {
		h.cut(nil)
		d.helpers.drop(h)
		return nil, err
	}
	reply, stdout := io.Pipe()
	var streaming sync.WaitGroup
	streaming.Go(func() {
		// After a failed write the reply says why. After a failed read the helper would wait for ever.
		source := &watchedReader{Reader: request}
		if _, _ = io.Copy(streams.Conn, source); source.failed.Load() != nil {
			h.cut(*source.failed.Load())
		}
	})
	streaming.Go(func() {
		var stderr firstBytes
		_, err := stdcopy.StdCopy(stdout, &stderr, streams.Reader)
		_ = stdout.CloseWithError(errors.Join(err, errors.New(strings.TrimSpace("the helper container ended. "+string(stderr)))))
	})
	context.AfterFunc(ctx, func() {
		defer d.helpers.drop(h)
		_ = stdout.CloseWithError(context.Cause(ctx))
		streams.Close()
		d.awaitRemoval(context.WithoutCancel(ctx), h.name)
	})
	return driver.OnClose(treecopy.Output(reply), func() {
		h.cut(nil)
		<-h.gone
		streaming.Wait()
	}), nil
}

// firstBytes keeps the start of what a helper prints if it crashes.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), 300-len(*b))]...)
	return len(p), nil
}

// startHelper uses the sandbox's image, since that one is sure to be there. It runs nothing of it.
func (d *Driver) startHelper(ctx context.Context, h *helper, image string, args []string, host container.HostConfig) (_ *client.HijackedResponse, err error) {
	if err := d.agent.install(d.agent.copy); err != nil && checkAgent(d.agent.copy) != nil {
		return nil, err
	}
	facts, err := d.facts(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			d.removeHelper(ctx, h.name)
		}
	}()
	limited, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	// A sandbox may have made the image, and could have put a link at any path that it can guess.
	program := "/" + h.name
	host.AutoRemove, host.Init, host.LogConfig = true, new(false), container.LogConfig{Type: "none"}
	host.CapDrop, host.Memory, host.Runtime = []string{"ALL"}, helperMemory, facts.helperRuntime()
	host.Mounts = append(slices.Clip(host.Mounts), mount.Mount{Type: mount.TypeBind, Source: d.agent.copy, Target: program, ReadOnly: true})
	if facts.DropsMountLabels {
		if err := d.makeVolumes(limited, h.of.Sandbox, host.Mounts, h.name); err != nil {
			return nil, d.failure("make a helper's volume", proto.CodeStartFailed, err)
		}
	}
	created, err := d.createWithAgent(limited, client.ContainerCreateOptions{
		Name: h.name, HostConfig: &host,
		Config: &container.Config{
			Image: image, User: "0:0", WorkingDir: "/", Entrypoint: []string{program}, Cmd: args,
			// The empty label hides one that the image may carry, by which the helper would seem to be a sandbox.
			Labels:      map[string]string{driver.LabelNamespace: d.names.namespace, driver.LabelSandbox: "", labelHelper: h.of.Sandbox},
			Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
			OpenStdin:   true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true, NetworkDisabled: host.NetworkMode.IsNone(),
		},
	})
	if err != nil {
		return nil, d.failure("create a helper container", proto.CodeStartFailed, err)
	}
	attached, err := d.engine.ContainerAttach(limited, created.ID, client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err != nil {
		return nil, d.failure("attach to a helper container", proto.CodeStartFailed, err)
	}
	if _, err := d.engine.ContainerStart(limited, created.ID, client.ContainerStartOptions{}); err != nil {
		attached.Close()
		return nil, d.failure("start a helper container", proto.CodeStartFailed, err)
	}
	return &attached.HijackedResponse, nil
}

// checkUnchanged makes sure that a container still exists, and that its layers were mounted in the way that its state calls for.
func (d *Driver) checkUnchanged(ctx context.Context, before container.InspectResponse, mounts []mount.Mount) error {
	usesLayers := slices.ContainsFunc(mounts, func(m mount.Mount) bool { return m.Target == helperRoot })
	now, err := d.inspect(ctx, before.ID)
	if err == nil && usesLayers && (now.State.Running != before.State.Running || now.State.StartedAt != before.State.StartedAt) {
		return proto.CodeBusy.Errorf("cannot copy: the container started or ended just then").WithHint("try again")
	}
	return err
}

// awaitRemoval gives up after a time, and leaves the helper to end by itself.
func (d *Driver) awaitRemoval(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	removal := d.engine.ContainerWait(ctx, name, client.ContainerWaitOptions{Condition: container.WaitConditionRemoved})
	select {
	case <-removal.Result:
	case <-removal.Error: //nolint:errcheck // it is gone already, or the engine is
	}
	d.removeHelperVolume(ctx, name)
}

// removeHelper leaves a helper that it cannot remove to the next sweep.
func (d *Driver) removeHelper(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	_, _ = d.engine.ContainerRemove(ctx, name, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	d.removeHelperVolume(ctx, name)
}

// removeHelperVolume is for an engine on which that volume needs a name. One that stays is removed with the sandbox.
func (d *Driver) removeHelperVolume(ctx context.Context, name string) {
	if facts, err := d.facts(ctx); err == nil && facts.DropsMountLabels {
		_ = d.removeVolume(ctx, name)
	}
}

// cutHelpers ends the copies of a container that is about to be removed. With no id in ref, it takes all of the sandbox's.
func (d *Driver) cutHelpers(ctx context.Context, ref driver.Ref) {
	var cutting sync.WaitGroup
	defer cutting.Wait()
	for _, h := range d.helpers.list() {
		if h.of.Sandbox != ref.Sandbox || ref.ID != "" && h.of.ID != ref.ID {
			continue
		}
		h.cut(proto.CodeBackupFailed.Errorf("the copy was cut off, since the container of %s was removed", ref.Sandbox))
		cutting.Go(func() {
			for {
				select {
				case <-h.gone:
					return
				case <-ctx.Done():
					return
				case <-time.After(removalGrace):
					d.removeHelper(ctx, h.name)
				}
			}
		})
	}
}

// sweepHelpers removes the helpers that an earlier supervisor made and never started. Those that run end by themselves.
func (d *Driver) sweepHelpers(ctx context.Context) {
	filter := d.names.filter("").Add("label", labelHelper).Add("status", string(container.StateCreated), string(container.StateExited))
	listed, _ := d.engine.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filter}) // the next sweep tries again
	for _, c := range listed.Items {
		// Labels alone do not make it ours, since `docker commit` copies them into images.
		prefix := "/" + d.names.container(c.Labels[labelHelper]) + helperInfix
		named := slices.ContainsFunc(c.Names, func(name string) bool { return strings.HasPrefix(name, prefix) })
		if named && c.State != container.StateRunning && !slices.ContainsFunc(d.helpers.list(), func(h *helper) bool { return slices.Contains(c.Names, "/"+h.name) }) {
			d.removeHelper(ctx, c.ID)
		}
	}
}
