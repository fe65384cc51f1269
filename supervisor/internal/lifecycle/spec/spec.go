// Package spec checks what a sandbox is to be made from, and fills in its defaults. It does no I/O.
package spec

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/workspacedir"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// IDPrefix begins the id of each sandbox.
const IDPrefix = "sb"

const tokenVariable = "BULKHEAD_TOKEN"

// safeMemory is the least in which the agent survives all of its bounds at once.
const safeMemory = 24 << 20

// RaiseToSafe raises a memory limit that is accepted, but in which the agent could be killed.
func RaiseToSafe(l proto.Limits) proto.Limits {
	if l.Memory >= MinMemory {
		l.Memory = max(l.Memory, safeMemory)
	}
	return l
}

// The least that the agent can work in, with room for a command.
const (
	MinMemory = 16 << 20
	MinPIDs   = 32
	minCPUs   = 0.01
	MinDisk   = 1 << 20
	MinShm    = 1 << 20
)

const (
	maxItems = 1000
	maxPath  = 1024
	// maxText is the kernel's limit on one argument or variable.
	maxText = 128<<10 - 1
	maxTime = 10 * 365 * 24 * time.Hour
)

var (
	namePattern    = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9_.-]{0,61}[a-zA-Z0-9])?$`)
	backupPattern  = regexp.MustCompile(`-backup-[0-9]+$`)
	idPattern      = regexp.MustCompile(`^` + IDPrefix + `-[0-9a-f]{16}$`)
	runtimePattern = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,252}$`)
	userPattern    = regexp.MustCompile(`^[^\s:\x00]+(:[^\s:\x00]+)?$`)
)

// Defaults apply where a spec is silent.
type Defaults struct {
	Limits  proto.Limits
	Network string
	// Allow is nil for no rules.
	Allow     []string
	Workspace string
	Runtime   string
	// ImageCommand and CPUEnv turn those settings on for every sandbox.
	ImageCommand, CPUEnv bool
	// WaitHealthy turns that setting on for every sandbox that is given a health command or runs its image's.
	WaitHealthy bool
	Sessions    proto.SessionDefaults
	Expiry      Expiry
}

// Prepare returns a checked copy of s, with its defaults filled in.
func Prepare(s proto.Spec, d Defaults) (proto.Spec, error) {
	for _, text := range []*string{&s.Name, &s.Image, &s.Network, &s.User, &s.HealthCommand} {
		*text = strings.TrimSpace(*text)
	}
	prepareExpiry(&s, d.Expiry)
	if s.ReplayOf != "" {
		d = d.forReplay()
	}
	var workspaceErr, runtimeErr error
	s.Runtime, runtimeErr = ParseRuntime(cmp.Or(strings.TrimSpace(s.Runtime), d.Runtime))
	if s.Workspace, workspaceErr = ParseWorkspace(s.Workspace); s.Workspace == "" {
		s.Workspace = d.Workspace
	}
	s.Tmpfs, s.Mounts = slices.Clone(s.Tmpfs), slices.Clone(s.Mounts)
	storage := proto.StoragePersistent
	clean := func(target *string) {
		switch *target = path.Clean(*target); *target {
		case s.WorkspacePath():
			storage = proto.StorageEphemeral // A volume there would be hidden.
		case "/dev/shm":
			d.Limits.Shm = 0
		}
	}
	for i := range s.Tmpfs {
		clean(&s.Tmpfs[i].Path)
	}
	for i := range s.Mounts {
		clean(&s.Mounts[i].Target)
	}
	s.Storage = cmp.Or(s.Storage, storage)
	s.Recover = cmp.Or(s.Recover, proto.RecoverAuto)
	s.Pull = cmp.Or(s.Pull, proto.PullMissing)
	networkErr := prepareNetwork(&s, d)
	s.Sessions = prepareSessions(s.Sessions, d.Sessions)
	s.Limits = RaiseToSafe(Override(d.Limits, s.Limits))
	s.ImageCommand, s.CPUEnv = s.ImageCommand || d.ImageCommand, s.CPUEnv || d.CPUEnv
	s.WaitHealthy = s.WaitHealthy || d.WaitHealthy && (s.HealthCommand != "" || s.ImageCommand)
	return s, cmp.Or(checkName(s.Name), checkImage(s.Image), workspaceErr, runtimeErr, networkErr, CheckLimits(s.Limits), checkChoices(s), checkMounts(s), checkText(s), CheckLabels(s.Labels), checkTimes(s), CheckStartupFiles(s.Sessions.StartupFiles))
}

// forReplay drops the defaults that would make a replay behave unlike its original, whose spec is
// already complete. Those that protect the host stay.
func (d Defaults) forReplay() Defaults {
	d.Limits = proto.Limits{Memory: d.Limits.Memory, PIDs: d.Limits.PIDs}
	d.Workspace, d.ImageCommand, d.CPUEnv, d.WaitHealthy, d.Sessions = "", false, false, false, proto.SessionDefaults{}
	return d
}

// ParseWorkspace returns the clean form of a spec's Workspace, or says why it cannot be one.
func ParseWorkspace(text string) (string, error) {
	switch text = strings.TrimSpace(text); {
	case text == "":
		return "", nil
	case strings.EqualFold(text, proto.WorkspaceWorkDir):
		return proto.WorkspaceWorkDir, nil
	case !absolute(text) || len(text) > maxPath || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return "", invalid("cannot use %.200q as the workspace", text).
			WithHint("give an absolute path, like --workspace /testbed, or --workspace workdir for the image's WORKDIR")
	}
	dir := path.Clean(text)
	return dir, workspacedir.Check(dir)
}

// ParseRuntime returns the clean form of a spec's Runtime, or says why no engine could have one of that name.
func ParseRuntime(text string) (string, error) {
	if text = strings.TrimSpace(text); text != "" && !runtimePattern.MatchString(text) {
		return "", invalid("cannot use %.80q as a runtime", text).WithHint("give the name that the engine knows it by, like --runtime runsc")
	}
	return text, nil
}

// Override returns base with each limit that is set in change.
func Override(base, change proto.Limits) proto.Limits {
	return proto.Limits{
		Memory: cmp.Or(change.Memory, base.Memory),
		CPUs:   cmp.Or(change.CPUs, base.CPUs),
		PIDs:   cmp.Or(change.PIDs, base.PIDs),
		Disk:   cmp.Or(change.Disk, base.Disk),
		Shm:    cmp.Or(change.Shm, base.Shm),
	}
}

// Masked returns s without the values of its environment.
func Masked(s proto.Spec) proto.Spec {
	s.Env = maps.Clone(s.Env)
	for name := range s.Env {
		s.Env[name] = proto.Masked
	}
	return s
}

// Matches reports whether s has all the labels, each of which is KEY or KEY=VALUE.
func Matches(s proto.Spec, labels []string) bool {
	for _, label := range labels {
		key, wanted, exact := strings.Cut(label, "=")
		if value, ok := s.Labels[key]; !ok || exact && value != wanted {
			return false
		}
	}
	return true
}

func invalid(format string, args ...any) *proto.Error {
	return proto.CodeInvalidRequest.Errorf(format, args...)
}

// checkName refuses a name that an engine would, or that could be taken for something else.
func checkName(name string) error {
	switch {
	case !namePattern.MatchString(name):
		return invalid("cannot name a sandbox %.80q", name).
			WithHint("use 1 to 63 letters, digits and the marks . _ -, and begin and end with a letter or digit")
	case backupPattern.MatchString(name):
		return invalid("cannot name a sandbox %s: names that end in -backup-NUMBER are for parked containers", name).WithHint("choose another ending")
	case idPattern.MatchString(name):
		return invalid("cannot name a sandbox %s: that has the form of an id", name).WithHint("choose another name")
	}
	return nil
}

func checkImage(image string) error {
	if image == "" {
		return invalid("cannot make a sandbox without an image").WithHint("name one with --image")
	}
	return nil
}

// CheckLimits refuses limits that no sandbox could run within. Zero passes.
func CheckLimits(l proto.Limits) error {
	switch {
	case l.Memory != 0 && l.Memory < MinMemory:
		return invalid("cannot limit memory to %s: a sandbox needs %s", human.Size(l.Memory), human.Size(MinMemory)).
			WithHint("a bare number is bytes: write it like --memory 512m")
	case l.PIDs != 0 && l.PIDs < MinPIDs:
		return invalid("cannot limit processes to %d: the agent's threads count too", l.PIDs).WithHint("use --pids %d or more", MinPIDs)
	case l.CPUs != 0 && (l.CPUs < minCPUs || l.CPUs > math.MaxInt16 || math.IsNaN(l.CPUs)):
		return invalid("cannot limit processors to %g", l.CPUs).WithHint("give a number of cores from %g up, like --cpus 1.5", minCPUs)
	case l.Disk != 0 && l.Disk < MinDisk:
		return invalid("cannot limit the disk to %s: a sandbox needs %s", human.Size(l.Disk), human.Size(MinDisk)).
			WithHint("a bare number is bytes: write it like --disk 10g")
	case l.Shm != 0 && l.Shm < MinShm:
		return invalid("cannot give /dev/shm a size of %s: the least is %s", human.Size(l.Shm), human.Size(MinShm)).
			WithHint("a bare number is bytes: write it like --shm 1g")
	}
	return nil
}

func checkChoices(s proto.Spec) error {
	return cmp.Or(
		oneOf("storage", s.Storage, proto.StoragePersistent, proto.StorageEphemeral),
		oneOf("recover", s.Recover, proto.RecoverAuto, proto.RecoverManual),
		oneOf("pull", s.Pull, proto.PullMissing, proto.PullAlways, proto.PullNever),
		oneOf("on_expiry", s.OnExpiry, proto.ExpiryStop, proto.ExpiryDelete),
	)
}

func oneOf[T ~string](field string, value T, choices ...T) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return invalid("cannot set %s to %.80q", field, value).WithHint("use one of %s", choices)
}

func checkMounts(s proto.Spec) error {
	for _, tmpfs := range s.Tmpfs {
		if !absolute(tmpfs.Path) || tmpfs.Size <= 0 {
			return invalid("cannot make a tmpfs of %d bytes at %.200q", tmpfs.Size, tmpfs.Path).
				WithHint("give an absolute path and a size, like --tmpfs /scratch:64m")
		}
	}
	for _, mount := range s.Mounts {
		if !absolute(mount.Source) || !absolute(mount.Target) {
			return invalid("cannot mount %.200q at %.200q", mount.Source, mount.Target).
				WithHint("give two absolute paths, like --mount /srv/data:/data:ro")
		}
	}
	return nil
}

func absolute(p string) bool { return path.IsAbs(p) && !strings.ContainsRune(p, 0) }

func checkText(s proto.Spec) error {
	if max(len(s.Env), len(s.Mounts), len(s.Tmpfs)) > maxItems {
		return proto.CodeTooLarge.Errorf("cannot make a sandbox with more than %d variables or mounts", maxItems)
	}
	if s.User != "" && !userPattern.MatchString(s.User) {
		return invalid("cannot run as %.80q", s.User).WithHint("write the user as NAME, UID, NAME:GROUP or UID:GID")
	}
	for name, value := range s.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return invalid("cannot name a variable %.80q", name).WithHint("write it like --env KEY=VALUE")
		}
		if name == tokenVariable {
			return invalid("cannot set %s for a sandbox: its agent keeps that variable from every command", name).
				WithHint("give it to the command that needs it: `bulkhead exec --env %s=VALUE`", name)
		}
		if err := checkArgument(name + "=" + value); err != nil {
			return invalid("cannot set the variable %.80q: %w", name, err).WithHint("put that content in a file")
		}
	}
	if s.WaitHealthy && s.HealthCommand == "" && !s.ImageCommand {
		return invalid("cannot wait for the health of a sandbox that has no health command").
			WithHint("give one with --health-cmd, or use the image's HEALTHCHECK with --image-command")
	}
	if len(s.Command) > 0 && s.Command[0] == "" {
		return invalid("cannot run a main command whose program has no name").WithHint("name it after --, or leave the command out")
	}
	for _, word := range slices.Concat(s.Command, []string{s.HealthCommand}) {
		if err := checkArgument(word); err != nil {
			return invalid("cannot use %.40q in a command: %w", word, err).WithHint("put that content in a file")
		}
	}
	return nil
}

// checkArgument says why text could not be given to a program.
func checkArgument(text string) error {
	switch {
	case strings.ContainsRune(text, 0):
		return errors.New("it holds a NUL")
	case len(text) > maxText:
		return errors.New("it is longer than 128 KiB")
	}
	return nil
}

// CheckLabels refuses too many labels, and keys that could not be searched for or that the supervisor uses.
func CheckLabels(labels map[string]string) error {
	if len(labels) > maxItems {
		return proto.CodeTooLarge.Errorf("cannot give a sandbox more than %d labels", maxItems)
	}
	for key := range labels {
		if key == "" || strings.Contains(key, "=") || strings.HasPrefix(key, "bulkhead.") {
			return invalid("cannot use %.80q as a label", key).WithHint("write it like --label KEY=VALUE, with a key that does not begin with bulkhead.")
		}
	}
	return nil
}

func checkTimes(s proto.Spec) error {
	return cmp.Or(CheckDuration("a TTL", s.TTL), CheckDuration("an idle timeout", s.IdleTimeout),
		CheckDuration("an orphan timeout", s.OrphanTimeout), CheckDuration("a time to keep it", s.DeleteAfter))
}

// CheckDuration refuses a time to live that is negative or beyond any use.
func CheckDuration(what string, d proto.Millis) error {
	if d < 0 || d.Duration() > maxTime {
		return invalid("cannot use %d ms as %s", d, what).WithHint("give a duration of up to ten years, like 90s or 1h30m")
	}
	return nil
}
