package mcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func (t *toolbox) addSandboxTools() {
	add(t, "create_sandbox", adds, "Make a sandbox from a container image, and return once it takes commands. Keep work in /workspace, which outlives crashes.", t.create)
	add(t, "list_sandboxes", reads, "List the sandboxes, with the state and image of each.", t.list)
	add(t, "status", reads, "Show a sandbox's state, the reason for it, its limits and use, and a hint on what to do next.", t.status)
	add(t, "start_sandbox", adds, "Bring a stopped, paused or crashed sandbox back up, with its files.", t.start)
	add(t, "remove_sandbox", destroys, "Remove a sandbox and all its files, /workspace too. This cannot be undone. Its history and logs stay readable.", t.remove)
}

type createInput struct {
	Name      string            `json:"name" jsonschema:"name for the new sandbox: letters, digits and dashes"`
	Image     string            `json:"image" jsonschema:"container image, such as python:3.13"`
	Memory    string            `json:"memory,omitempty" jsonschema:"memory limit, such as 512m or 2g"`
	CPUs      float64           `json:"cpus,omitempty" jsonschema:"processor limit, in cores"`
	Env       map[string]string `json:"env,omitempty" jsonschema:"environment variables for every command"`
	NoNetwork bool              `json:"no_network,omitempty" jsonschema:"give it only loopback"`
	TTL       string            `json:"ttl,omitempty" jsonschema:"stop it after this long, such as 30m"`
}

func (t *toolbox) create(ctx context.Context, in createInput) (string, error) {
	memory, errMemory := optional(in.Memory, human.ParseSize)
	ttl, errTTL := optional(in.TTL, human.ParseDuration)
	if err := cmp.Or(errMemory, errTTL); err != nil {
		return "", err
	}
	spec := proto.Spec{Name: in.Name, Image: in.Image, Env: in.Env, TTL: proto.MillisOf(ttl), Limits: proto.Limits{Memory: memory, CPUs: in.CPUs}}
	if in.NoNetwork {
		spec.Network = proto.NetworkNone
	}
	return ended("is running")(t.client.Create(ctx, spec))
}

func (t *toolbox) start(ctx context.Context, in target) (string, error) {
	return ended("is running")(t.box(in).Start(ctx))
}

func (t *toolbox) remove(ctx context.Context, in target) (string, error) {
	return ended("was removed")(t.box(in).Delete(ctx))
}

// ended tells what an operation made of its sandbox.
func ended(how string) func(*proto.Operation, error) (string, error) {
	return func(op *proto.Operation, err error) (string, error) {
		if err != nil {
			return "", err
		}
		return strings.Join(append([]string{fmt.Sprintf("Sandbox %s %s.", op.Sandbox, how)}, op.Warnings...), "\nWarning: "), nil
	}
}

func (t *toolbox) list(ctx context.Context, _ struct{}) (string, error) {
	boxes, err := t.client.Sandboxes(ctx, proto.SandboxQuery{})
	return listing(boxes, "There are no sandboxes.", func(box proto.Sandbox) string {
		return fmt.Sprintf("%s: %s, image %s", box.Name, strings.TrimSpace(string(box.State)+" "+string(box.Health)), box.Image)
	}), err
}

func (t *toolbox) status(ctx context.Context, in target) (string, error) {
	box, err := t.box(in).Status(ctx)
	if err != nil {
		return "", err
	}
	return compact(box)
}
