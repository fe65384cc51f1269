package cmdline

import (
	"math"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func NeedsImage(cmd *cobra.Command, spec proto.Spec) error {
	switch {
	case spec.Image == "" && spec.From == "":
		return UsageErrorf(cmd, "--image is missing: name the image to make the sandbox from, or a snapshot with --from")
	case spec.Image != "" && spec.From != "":
		return UsageErrorf(cmd, "--image and --from cannot both be given: a snapshot has its own image")
	}
	return nil
}

// SpecFlags adds the flags that create and run share.
func SpecFlags(cmd *cobra.Command, spec *proto.Spec) {
	flags := cmd.Flags()
	flags.StringVar(&spec.Image, "image", "", "`image` to make it from")
	flags.StringVar(&spec.From, "from", "", "`snapshot` to make it from, in place of an image; other flags override its settings")
	LimitFlags(cmd, &spec.Limits)
	cmd.Flag("memory").Usage += " (default 2g, or as the supervisor is set)"
	cmd.Flag("pids").Usage += " (default 1024, or as the supervisor is set)"
	ShmFlag(cmd, &spec.Limits)
	flags.BoolVar(&spec.CPUEnv, "cpu-env", false, "set the variables from which nproc and build tools take their number of workers to --cpus")
	flags.StringVar(&spec.Workspace, "workspace", "", "keep this `path`, or with \"workdir\" the image's WORKDIR; it starts with the image's files (default /workspace)")
	flags.BoolVar(&spec.ImageCommand, "image-command", false, "run the image's ENTRYPOINT and CMD as the main command, and its HEALTHCHECK as the health command")
	flags.Var(appendedTo("path:size", &spec.Tmpfs, parseTmpfs), "tmpfs", "add a file system in memory (repeatable)")
	flags.Var(appendedTo("src:dst[:ro]", &spec.Mounts, parseMount), "mount", "show a path of the host inside (repeatable)")
	flags.StringVar(&spec.Network, "network", "", "join the network of this `name`, or none")
	AllowFlag(cmd, &spec.Allow)
	flags.StringVar(&spec.Runtime, "runtime", "", "run it with the container runtime of this `name`, such as gVisor's runsc (default: the engine's)")
	flags.StringVarP(&spec.User, "user", "u", "", "run commands as this `user`[:group] (default: the image's)")
	EnvFlag(cmd, &spec.Env)
	flags.StringArrayVar(&spec.Sessions.StartupFiles, "source", nil, "source this `file` of the sandbox in every session, such as '~/.bashrc' (repeatable)")
	NoTerminalFlag(cmd, &spec.Sessions.NoTerminal, "give every session pipes instead of a terminal, so that programs print plain text")
	LabelFlag(cmd, &spec.Labels, "add a label to list it by (repeatable)")
	flags.StringVar(&spec.HealthCommand, "health-cmd", "", "shell `text` that must succeed for it to be healthy")
	flags.BoolVar(&spec.WaitHealthy, "wait-healthy", false, "return only once the health command passes, also from a later start or rebuild")
	flags.Var(MillisValue(&spec.TTL), "ttl", "expire this long after it was created or started")
	flags.Var(MillisValue(&spec.IdleTimeout), "idle-timeout", "expire after this long with no call and no running command")
	flags.Var(MillisValue(&spec.OrphanTimeout), "orphan-timeout", "expire after this long with no call, even if commands run")
	flags.Var(MillisValue(&spec.DeleteAfter), "delete-after", "delete it once it has been stopped for this long")
	ChoiceVar(cmd, &spec.OnExpiry, "on-expiry", "what to do when it expires (default stop)", proto.ExpiryStop, proto.ExpiryDelete)
	ChoiceVar(cmd, &spec.Storage, "storage", "keep the workspace on a volume, or in the container (default persistent, or ephemeral with --from)", proto.StoragePersistent, proto.StorageEphemeral)
	ChoiceVar(cmd, &spec.Recover, "recover", "come back from a crash unasked, or wait for start (default auto)", proto.RecoverAuto, proto.RecoverManual)
	ChoiceVar(cmd, &spec.Pull, "pull", "when to pull the image (default missing)", proto.PullMissing, proto.PullAlways, proto.PullNever)
}

// LabelFlag adds --label, which collects KEY=VALUE pairs.
func LabelFlag(cmd *cobra.Command, labels *map[string]string, usage string) {
	cmd.Flags().VarP(labelValue(labels), "label", "l", usage)
}

func LimitFlags(cmd *cobra.Command, limits *proto.Limits) {
	flags := cmd.Flags()
	flags.VarP(SizeValue(&limits.Memory), "memory", "m", "memory limit, with no swap")
	flags.Var(ParsedInto("cores", &limits.CPUs, parseCores), "cpus", "processor limit, such as 1.5")
	flags.Int64Var(&limits.PIDs, "pids", 0, "limit on the `number` of processes and threads")
	flags.Var(SizeValue(&limits.Disk), "disk", "limit on what it may write")
}

// ShmFlag adds the one limit that only a new container can take.
func ShmFlag(cmd *cobra.Command, limits *proto.Limits) {
	cmd.Flags().Var(SizeValue(&limits.Shm), "shm", "size of /dev/shm, which counts against the memory limit")
}

// AllowFlag adds the flag for network rules. No rule holds a comma, so one flag may give several.
func AllowFlag(cmd *cobra.Command, allow *[]string) {
	cmd.Flags().Var(parsed{kind: "rule", set: func(text string) error {
		*allow = append(*allow, strings.Split(text, ",")...)
		return nil
	}}, "allow", "reach this and nothing else, or \"none\"; see 'bulkhead network set --help' (repeatable)")
}

func parseCores(text string) (float64, error) {
	cores, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(cores) || math.IsInf(cores, 0) {
		return 0, LocalError("cannot read %q as a number of cores", text).WithHint("write it like 2 or 0.5")
	}
	return cores, nil
}

func parseTmpfs(text string) (proto.Tmpfs, error) {
	path, size, found := strings.Cut(text, ":")
	if !found || path == "" {
		return proto.Tmpfs{}, LocalError("cannot read %q as a path and a size", text).WithHint("write it like /scratch:64m")
	}
	bytes, err := human.ParseSize(strings.TrimPrefix(size, "size=")) // as Docker spells it
	return proto.Tmpfs{Path: path, Size: bytes}, err
}

func parseMount(text string) (proto.Mount, error) {
	source, rest, _ := strings.Cut(text, ":")
	target, mode, _ := strings.Cut(rest, ":")
	if source == "" || target == "" || mode != "" && mode != "ro" && mode != "rw" {
		return proto.Mount{}, LocalError("cannot read %q as a mount", text).WithHint("write it like ./data:/data or /srv/models:/models:ro")
	}
	source, err := filepath.Abs(source)
	return proto.Mount{Source: source, Target: target, ReadOnly: mode == "ro"}, err
}
