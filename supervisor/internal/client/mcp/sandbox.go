package mcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (t *toolbox) addSandboxTools() {
	add(t, "status", reads, "Show a sandbox's state, the reason for it, its limits and use, and a hint on what to do next.", t.status)
	add(t, "start_sandbox", adds, "Bring a stopped, paused or crashed sandbox back up, with its files.", t.start)
	if t.Sandbox != "" {
		return // whoever pinned the server owns the sandbox and its limits
	}
	add(t, "create_sandbox", adds, "Make a sandbox from a container image, and return once it takes commands. Keep work in its workspace, which outlives crashes.", t.create)
	add(t, "fork_sandbox", adds, "Make copies of a sandbox, with all its files and settings as they are now, to try several things from one state. Processes are not copied.", t.fork)
	add(t, "list_sandboxes", reads, "List the sandboxes, with the state, image and labels of each.", t.list)
	add(t, "update_sandbox", adds, "Change a sandbox's limits or labels in place. Its processes, sessions and files stay.", t.update)
	add(t, "rebuild_sandbox", destroys, "Replace a sandbox's container. The workspace and the directories in keep stay; other files and all processes go.", t.rebuild)
	add(t, "remove_sandbox", destroys, "Remove a sandbox and all its files, the workspace too. This cannot be undone. Its history and logs stay readable.", t.remove)
}

type limitsInput struct {
	Memory string  `json:"memory,omitempty" jsonschema:"memory limit, such as 512m or 2g"`
	CPUs   float64 `json:"cpus,omitempty" jsonschema:"processor limit, in cores"`
	PIDs   int64   `json:"pids,omitempty" jsonschema:"limit on processes and threads"`
	Disk   string  `json:"disk,omitempty" jsonschema:"limit on what it may write, such as 10g"`
}

// limits takes the size of /dev/shm apart, because an update cannot change it.
func (in limitsInput) limits(shmSize string) (proto.Limits, error) {
	memory, errMemory := optional(in.Memory, human.ParseSize)
	disk, errDisk := optional(in.Disk, human.ParseSize)
	shm, errShm := optional(shmSize, human.ParseSize)
	return proto.Limits{Memory: memory, CPUs: in.CPUs, PIDs: in.PIDs, Disk: disk, Shm: shm}, cmp.Or(errMemory, errDisk, errShm)
}

type createInput struct {
	Name  string `json:"name" jsonschema:"name for the new sandbox: letters, digits and dashes"`
	Image string `json:"image" jsonschema:"container image, such as python:3.13"`
	limitsInput
	Shm          string            `json:"shm,omitempty" jsonschema:"size of /dev/shm; default 64m"`
	Env          map[string]string `json:"env,omitempty" jsonschema:"environment variables for every command"`
	Labels       map[string]string `json:"labels,omitempty" jsonschema:"labels to list it by"`
	Workspace    string            `json:"workspace,omitempty" jsonschema:"the directory that is kept: a path, or workdir for the image's own; default /workspace"`
	ImageCommand bool              `json:"image_command,omitempty" jsonschema:"run the image's ENTRYPOINT and CMD in the background"`
	CPUEnv       bool              `json:"cpu_env,omitempty" jsonschema:"make build tools start as many workers as cpus allows, not as many as the host has cores"`
	NoNetwork    bool              `json:"no_network,omitempty" jsonschema:"give it only loopback"`
	TTL          string            `json:"ttl,omitempty" jsonschema:"stop it after this long, such as 30m"`
}

func (in createInput) sandboxName() string { return in.Name }

func (t *toolbox) create(ctx context.Context, in createInput) (string, error) {
	limits, errLimits := in.limits(in.Shm)
	ttl, errTTL := optional(in.TTL, human.ParseDuration)
	if err := cmp.Or(errLimits, errTTL); err != nil {
		return "", err
	}
	spec := proto.Spec{
		Name: in.Name, Image: in.Image, Env: in.Env, TTL: proto.MillisOf(ttl), Limits: limits, Labels: t.withOwnLabels(in.Labels),
		Workspace: in.Workspace, ImageCommand: in.ImageCommand, CPUEnv: in.CPUEnv,
	}
	if in.NoNetwork {
		spec.Network = proto.NetworkNone
	}
	op, err := t.client.Create(ctx, spec, client.NoWait())
	if err != nil {
		return "", err
	}
	return t.await(ctx, op, "is running")
}

func (t *toolbox) withOwnLabels(labels map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, labels)
	maps.Copy(all, t.Labels)
	return all
}

func (t *toolbox) start(ctx context.Context, in target) (string, error) {
	op, err := t.box(in).Start(ctx, client.NoWait())
	if err != nil {
		return "", err
	}
	return t.await(ctx, op, "is running")
}

type updateInput struct {
	target
	limitsInput
	Labels map[string]string `json:"labels,omitempty" jsonschema:"labels to add or change"`
}

func (t *toolbox) update(ctx context.Context, in updateInput) (string, error) {
	limits, err := in.limits("")
	if err != nil {
		return "", err
	}
	maps.DeleteFunc(in.Labels, func(key, _ string) bool { _, ours := t.Labels[key]; return ours })
	op, err := t.box(in.target).Update(ctx, proto.UpdateRequest{Limits: limits, Labels: in.Labels}, client.NoWait())
	if err != nil {
		return "", err
	}
	return t.await(ctx, op, "was updated")
}

type rebuildInput struct {
	target
	limitsInput
	Shm   string   `json:"shm,omitempty" jsonschema:"size of /dev/shm"`
	Keep  []string `json:"keep,omitempty" jsonschema:"directories to carry over beside the workspace, such as the one that commands start in"`
	Force bool     `json:"force,omitempty" jsonschema:"go on with an empty workspace if the old one is gone"`
}

func (t *toolbox) rebuild(ctx context.Context, in rebuildInput) (string, error) {
	limits, err := in.limits(in.Shm)
	if err != nil {
		return "", err
	}
	op, err := t.box(in.target).Rebuild(ctx, proto.RebuildRequest{Limits: limits, Keep: in.Keep, Force: in.Force}, client.NoWait())
	if err != nil {
		return "", err
	}
	return t.await(ctx, op, "was rebuilt")
}

func (t *toolbox) remove(ctx context.Context, in target) (string, error) {
	op, err := t.box(in).Delete(ctx, client.NoWait())
	if err != nil {
		return "", err
	}
	return t.await(ctx, op, "was removed")
}

// await waits for op as long as a reply may take. done completes the sentence that reports its success.
func (t *toolbox) await(ctx context.Context, op *proto.Operation, done string) (string, error) {
	op, err := t.client.Operation(ctx, op.ID, t.ReplyWithin)
	switch {
	case err != nil:
		return "", err
	case op.Error != nil:
		return "", op.Error
	case !op.State.Ended():
		return fmt.Sprintf("The %s of %s goes on (%s). Call status to see when it has ended.", op.Kind, op.Sandbox, cmp.Or(op.Progress, string(op.State))), nil
	}
	return strings.Join(append([]string{fmt.Sprintf("Sandbox %s %s.", op.Sandbox, done)}, op.Warnings...), "\nWarning: "), nil
}

type listSandboxesInput struct {
	Labels map[string]string `json:"labels,omitempty" jsonschema:"list only those with all of these labels; an empty value matches any"`
}

func (listSandboxesInput) sandboxName() string { return "" }

func (t *toolbox) list(ctx context.Context, in listSandboxesInput) (string, error) {
	boxes, err := t.client.Sandboxes(ctx, proto.SandboxQuery{Labels: labelTexts(in.Labels)})
	return listing(boxes, "There are no sandboxes.", func(box proto.Sandbox) string {
		line := fmt.Sprintf("%s: %s, image %s", box.Name, strings.TrimSpace(string(box.State)+" "+string(box.Health)), box.Image)
		if len(box.Spec.Labels) > 0 {
			line += ", labels " + strings.Join(labelTexts(box.Spec.Labels), " ")
		}
		return line
	}), err
}

// labelTexts writes each label as KEY=VALUE, or as KEY if its value is empty.
func labelTexts(labels map[string]string) (texts []string) {
	for _, text := range slices.Sorted(maps.Keys(labels)) {
		if value := labels[text]; value != "" {
			text += "=" + value
		}
		texts = append(texts, text)
	}
	return texts
}

func (t *toolbox) status(ctx context.Context, in target) (string, error) {
	box, err := t.box(in).Status(ctx)
	if err != nil {
		return "", err
	}
	box.Hint, box.Step = t.hintText(box.Step, box.Hint, box.Name), nil
	return compactJSON(box)
}
