package cli

import (
	"context"
	"math"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) createCommand() *cobra.Command {
	var spec proto.Spec
	ch := change{kind: proto.OpCreate, done: "Created"}
	cmd := &cobra.Command{
		Use:   "create NAME --image REF [flags] [-- COMMAND...]",
		Short: "Make a sandbox from any image",
		Long: `Make a sandbox, and return once it takes commands. The image needs nothing
installed: no shell, no libc, no particular user.

A command after -- is the sandbox's main command. It is run each time the sandbox
starts, and the sandbox outlives it.`,
		Example: `  bulkhead create box --image python:3.13
  bulkhead create box --image debian:13 --memory 512m --pids 256 --network none
  bulkhead create web --image node:24 --mount ./site:/site:ro --ttl 2h -- npx serve /site`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args = args[:dash]
			}
			if err := takes("NAME")(cmd, args); err != nil {
				return err
			}
			return needsImage(cmd, spec)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.run(func(ctx context.Context, c *client.Client, args []string) error {
			spec.Name, spec.Command = args[0], args[1:]
			ch.submit = func(_ *client.Sandbox, ctx context.Context, options ...client.OperationOption) (*proto.Operation, error) {
				return c.Create(ctx, spec, options...)
			}
			return a.apply(ctx, c, &ch, args[:1])
		}),
	}
	specFlags(cmd, &spec)
	ch.addFlags(cmd)
	return cmd
}

func needsImage(cmd *cobra.Command, spec proto.Spec) error {
	if spec.Image == "" {
		return usageErrorf(cmd, "--image is missing: name the image to make the sandbox from")
	}
	return nil
}

// specFlags adds the flags that create and run share.
func specFlags(cmd *cobra.Command, spec *proto.Spec) {
	flags := cmd.Flags()
	flags.StringVar(&spec.Image, "image", "", "`image` to make it from")
	limitFlags(cmd, &spec.Limits)
	cmd.Flag("memory").Usage += " (default 2g, or as the supervisor is set)"
	cmd.Flag("pids").Usage += " (default 1024, or as the supervisor is set)"
	flags.Var(appendedTo("path:size", &spec.Tmpfs, parseTmpfs), "tmpfs", "add a file system in memory (repeatable)")
	flags.Var(appendedTo("src:dst[:ro]", &spec.Mounts, parseMount), "mount", "show a path of the host inside (repeatable)")
	flags.StringVar(&spec.Network, "network", "", "join the network of this `name`, or none")
	flags.StringVarP(&spec.User, "user", "u", "", "run commands as this `user`[:group] (default: the image's)")
	envFlag(cmd, &spec.Env)
	flags.VarP(labelValue(&spec.Labels), "label", "l", "add a label to list it by (repeatable)")
	flags.StringVar(&spec.HealthCommand, "health-cmd", "", "shell `text` that must succeed for it to be healthy")
	flags.Var(millisValue(&spec.TTL), "ttl", "expire this long after it was created or started")
	flags.Var(millisValue(&spec.IdleTimeout), "idle-timeout", "expire after this long with no call and no running command")
	flags.Var(millisValue(&spec.DeleteAfter), "delete-after", "delete it once it has been stopped for this long")
	choiceVar(cmd, &spec.OnExpiry, "on-expiry", "what to do when it expires (default stop)", proto.ExpiryStop, proto.ExpiryDelete)
	choiceVar(cmd, &spec.Storage, "storage", "keep /workspace on a volume, or in the container (default persistent)", proto.StoragePersistent, proto.StorageEphemeral)
	choiceVar(cmd, &spec.Recover, "recover", "come back from a crash unasked, or wait for start (default auto)", proto.RecoverAuto, proto.RecoverManual)
	choiceVar(cmd, &spec.Pull, "pull", "when to pull the image (default missing)", proto.PullMissing, proto.PullAlways, proto.PullNever)
}

func limitFlags(cmd *cobra.Command, limits *proto.Limits) {
	flags := cmd.Flags()
	flags.VarP(sizeValue(&limits.Memory), "memory", "m", "memory limit, with no swap")
	flags.Var(parsedInto("cores", &limits.CPUs, parseCores), "cpus", "processor limit, such as 1.5")
	flags.Int64Var(&limits.PIDs, "pids", 0, "limit on the `number` of processes and threads")
	flags.Var(sizeValue(&limits.Disk), "disk", "limit on what it may write")
}

func parseCores(text string) (float64, error) {
	cores, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(cores) || math.IsInf(cores, 0) {
		return 0, localError("cannot read %q as a number of cores", text).WithHint("write it like 2 or 0.5")
	}
	return cores, nil
}

func parseTmpfs(text string) (proto.Tmpfs, error) {
	path, size, found := strings.Cut(text, ":")
	if !found || path == "" {
		return proto.Tmpfs{}, localError("cannot read %q as a path and a size", text).WithHint("write it like /scratch:64m")
	}
	bytes, err := human.ParseSize(strings.TrimPrefix(size, "size=")) // as Docker spells it
	return proto.Tmpfs{Path: path, Size: bytes}, err
}

func parseMount(text string) (proto.Mount, error) {
	source, rest, _ := strings.Cut(text, ":")
	target, mode, _ := strings.Cut(rest, ":")
	if source == "" || target == "" || mode != "" && mode != "ro" && mode != "rw" {
		return proto.Mount{}, localError("cannot read %q as a mount", text).WithHint("write it like ./data:/data or /srv/models:/models:ro")
	}
	source, err := filepath.Abs(source)
	return proto.Mount{Source: source, Target: target, ReadOnly: mode == "ro"}, err
}
