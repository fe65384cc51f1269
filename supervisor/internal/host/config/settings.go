package config

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// A setting is one key of the file. Its variable and, if it has a usage, its flag are named after it.
type setting struct {
	key string
	parser
	usage string
}

// A parser stores text in a field. Unless it takes a list, it gets exactly one value.
type parser struct {
	list bool
	set  func(at pathBase, values []string) error
}

// A pathBase has the directories from which a relative path and ~/ start.
type pathBase struct{ dir, home string }

func (c *Config) settings() []setting {
	box, rec, kube := &c.Sandbox, &c.Recorder, &c.Kubernetes
	return []setting{
		{"listen", addresses(&c.Listen), "serve at this `address`: unix:///PATH or tcp://HOST:PORT (repeatable)"},
		{"state_dir", path(&c.StateDir), "keep records, history and logs in this `directory`"},
		{"run_dir", path(&c.RunDir), "keep the links to agents in this `directory`"},
		{"namespace", value(&box.Namespace, parseNamespace), "touch only the containers of this `name` (default: default)"},
		{"driver", oneOf(&c.Driver, map[string]string{Docker: Docker, Kubernetes: Kubernetes}), "run sandboxes on this `engine`: docker or kubernetes (default: docker)"},
		{"agent_binary", path(&c.AgentBinary), "put this `program` in each sandbox (default: bulkhead-agent beside this one)"},
		{"socket_group", value(&c.SocketGroup, parseGroup), ""},
		{"log_level", oneOf(&c.LogLevel, levels), "log from this `level` up: debug, info, warn or error (default: info)"},
		{"log_format", oneOf(&c.LogJSON, map[string]bool{"text": false, "json": true}), ""},

		{"token_file", path(&c.Access.TokenFile), "read tokens that give full access from this `file`, one on each line"},
		{"read_only_token_file", path(&c.Access.ReadOnlyTokenFile), "read tokens that can change nothing from this `file`"},
		{"tls_cert", path(&c.Access.TLSCert), "serve TCP over TLS, with the certificate chain in this PEM `file`"},
		{"tls_key", path(&c.Access.TLSKey), "the certificate's private key, in a PEM `file`"},

		{"defaults.memory", size(&box.Limits.Memory, spec.MinMemory), ""},
		{"defaults.cpus", value(&box.Limits.CPUs, parseCPUs), ""},
		{"defaults.pids", count(&box.Limits.PIDs, spec.MinPIDs), ""},
		{"defaults.disk", sizeOrZero(&box.Limits.Disk, spec.MinDisk), ""},
		{"defaults.network", text(&box.Network), ""},
		{"defaults.allow", networkRules(&box.Allow), ""},
		{"defaults.workspace", value(&box.Workspace, spec.ParseWorkspace), ""},
		{"defaults.runtime", value(&box.Runtime, spec.ParseRuntime), ""},
		{"defaults.shm", sizeOrZero(&box.Limits.Shm, spec.MinShm), ""},
		{"defaults.wait_healthy", onOff(&box.WaitHealthy), ""},
		{"defaults.image_command", onOff(&box.ImageCommand), ""},
		{"defaults.cpu_env", onOff(&box.CPUEnv), ""},
		{"defaults.source", startupFiles(&box.Sessions.StartupFiles), ""},
		{"defaults.no_terminal", onOrUnset(&box.Sessions.NoTerminal), ""},
		{"defaults.ttl", lifetime(&box.Expiry.TTL), ""},
		{"defaults.idle_timeout", lifetime(&box.Expiry.IdleTimeout), ""},
		{"defaults.orphan_timeout", lifetime(&box.Expiry.OrphanTimeout), ""},
		{"defaults.delete_after", lifetime(&box.Expiry.DeleteAfter), ""},
		{"defaults.on_expiry", oneOf(&box.Expiry.Action, map[string]proto.OnExpiry{"auto": "", "stop": proto.ExpiryStop, "delete": proto.ExpiryDelete}), ""},

		{"lifecycle.probe_interval", period(&box.ProbeInterval), ""},
		{"lifecycle.probe_timeout", period(&box.ProbeTimeout), ""},
		{"lifecycle.failure_threshold", count(&box.FailureThreshold, 1), ""},
		{"lifecycle.unresponsive_grace", period(&box.UnresponsiveGrace), ""},
		{"lifecycle.resync_interval", period(&box.ResyncInterval), ""},
		{"lifecycle.pause_grace", period(&box.PauseGrace), ""},
		{"lifecycle.pending_deadline", period(&box.PendingDeadline), ""},
		{"lifecycle.backoff", period(&box.Backoff), ""},
		{"lifecycle.max_backoff", period(&box.MaxBackoff), ""},
		{"lifecycle.crash_limit", count(&box.CrashLimit, 1), ""},
		{"lifecycle.stable_after", period(&box.StableAfter), ""},
		{"lifecycle.workers", count(&box.Workers, 1), ""},
		{"lifecycle.max_queued", count(&box.MaxQueued, 0), ""},
		{"lifecycle.retention", period(&box.Retention), ""},

		{"admission.memory", sizeOrZero(&box.Admission.Memory, spec.MinMemory), ""},
		{"admission.pids", count(&box.Admission.PIDs, 0), ""},
		{"admission.deadline", period(&box.AdmissionDeadline), ""},

		{"history.sandbox_budget", size(&c.History.SandboxBudget, 16<<10), ""},
		{"history.total_budget", size(&c.History.TotalBudget, 16<<10), ""},
		{"history.retention", period(&c.History.Retention), ""},
		{"history.max_output", sizeUpTo(&c.History.MaxOutput, 256, 16<<20), ""},
		{"history.max_upload", sizeUpTo(&c.History.MaxUpload, 0, 256<<20), ""},

		{"recorder.sandbox_log_budget", size(&rec.SandboxLogBudget, 16<<10), ""},
		{"recorder.total_log_budget", size(&rec.TotalLogBudget, 16<<10), ""},
		{"recorder.log_rate", size(&rec.LogRate, 1<<10), ""},
		{"recorder.log_retention", period(&rec.LogRetention), ""},
		{"recorder.sample_interval", period(&rec.SampleInterval), ""},

		{"agent.reply_timeout", period(&c.Agent.Timeout), ""},
		{"agent.max_transfer", size(&c.Agent.MaxTransfer, 1<<20), ""},

		{"docker.selinux_labels", onOff(&c.Docker.SELinuxLabels), ""},

		{"e2b.base_image", text(&c.E2B.BaseImage), ""},
		{"e2b.domain", text(&c.E2B.Domain), ""},

		{"kubernetes.kubeconfig", path(&kube.Kubeconfig), ""},
		{"kubernetes.namespace", text(&kube.Namespace), ""},
		{"kubernetes.agent_image", text(&kube.AgentImage), ""},
		{"kubernetes.storage_class", text(&kube.StorageClass), ""},
		{"kubernetes.claim_size", size(&kube.ClaimSize, 1<<20), ""},
		{"kubernetes.pod_pids_limit", count(&kube.PodPIDsLimit, 0), ""},
	}
}

var levels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError,
}

func (s setting) flag() string { return strings.ReplaceAll(s.key, "_", "-") }

func (s setting) variable() string {
	return "BULKHEAD_" + strings.ToUpper(strings.ReplaceAll(s.key, ".", "_"))
}

// apply stores values. where names their source in an error.
func (s setting) apply(where string, at pathBase, values []string) error {
	err := errors.New("want one value, not a list")
	if s.list || len(values) == 1 {
		err = s.set(at, values)
	}
	if err == nil {
		return nil
	}
	refusal := proto.CodeInvalidRequest.Errorf("%s: bad value for %s: %w", where, s.key, err)
	refusal.Hint = proto.ErrorOf(err).Hint
	return refusal
}

func value[T any](field *T, parse func(string) (T, error)) parser {
	return parser{set: func(_ pathBase, values []string) (err error) {
		*field, err = parse(strings.TrimSpace(values[0]))
		return err
	}}
}

func text(field *string) parser {
	return value(field, func(text string) (string, error) { return text, nil })
}

func oneOf[T any](field *T, choices map[string]T) parser {
	return value(field, func(text string) (T, error) {
		choice, known := choices[strings.ToLower(text)]
		if !known {
			return choice, fmt.Errorf("%q is none of %s", text, strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
		}
		return choice, nil
	})
}

// onOrUnset stores off as nil, so that the default adds nothing to a sandbox's spec.
func onOrUnset(field **bool) parser {
	return parser{set: func(base pathBase, values []string) error {
		*field = new(false)
		err := onOff(*field).set(base, values)
		if !**field {
			*field = nil
		}
		return err
	}}
}

// startupFiles are paths in a sandbox, so they are not resolved on this host.
func startupFiles(field *[]string) parser {
	return parser{list: true, set: func(_ pathBase, values []string) error {
		*field = append([]string(nil), values...)
		return spec.CheckStartupFiles(values)
	}}
}

func networkRules(field *[]string) parser {
	return parser{list: true, set: func(_ pathBase, values []string) (err error) {
		if *field = nil; len(values) > 0 {
			*field, err = spec.ParseRules(values)
		}
		return err
	}}
}

func onOff(field *bool) parser {
	return oneOf(field, map[string]bool{"true": true, "false": false, "yes": true, "no": false, "on": true, "off": false, "1": true, "0": false})
}

func size(field *int64, least int64) parser { return sizeUpTo(field, least, math.MaxInt64) }

func sizeUpTo(field *int64, least, most int64) parser {
	return value(field, func(text string) (int64, error) {
		bytes, err := human.ParseSize(text)
		switch {
		case err != nil:
		case bytes < least:
			err = proto.CodeInvalidRequest.Errorf("%s is less than %s", human.Size(bytes), human.Size(least)).
				WithHint("a bare number is bytes: write it like 512m")
		case bytes > most:
			err = fmt.Errorf("%s is more than %s", human.Size(bytes), human.Size(most))
		}
		return bytes, err
	})
}

func period(field *time.Duration) parser {
	const most = 10 * 365 * 24 * time.Hour
	return value(field, func(text string) (time.Duration, error) {
		d, err := human.ParseDuration(text)
		if err == nil && (d < time.Millisecond || d > most) {
			err = fmt.Errorf("%q is not between 1ms and ten years", text)
		}
		return d, err
	})
}

// lifetime takes zero for no limit.
func lifetime(field *proto.Millis) parser {
	return value(field, func(text string) (proto.Millis, error) {
		d, err := human.ParseDuration(text)
		if err != nil {
			return 0, err
		}
		return proto.MillisOf(d), spec.CheckDuration("a lifetime", proto.MillisOf(d))
	})
}

func count[N int | int64](field *N, least N) parser {
	return value(field, func(text string) (N, error) {
		n, err := strconv.ParseInt(text, 10, 32)
		if err != nil || N(n) < least {
			return 0, fmt.Errorf("%q is not a whole number of at least %d", text, least)
		}
		return N(n), nil
	})
}

func parseCPUs(text string) (float64, error) {
	cpus, err := strconv.ParseFloat(text, 64)
	if err != nil || spec.CheckLimits(proto.Limits{CPUs: cpus}) != nil {
		return 0, fmt.Errorf("%q is not a number of cores, such as 1.5, or 0 for no limit", text)
	}
	return cpus, nil
}

func sizeOrZero(field *int64, least int64) parser {
	return value(field, func(text string) (int64, error) {
		bytes, err := human.ParseSize(text)
		if err == nil && bytes != 0 && bytes < least {
			err = proto.CodeInvalidRequest.Errorf("%s is too little for a sandbox", human.Size(bytes)).
				WithHint("a bare number is bytes: write it like 10g, or 0 to set none")
		}
		return bytes, err
	})
}

// parseGroup does not look up the default group, since that applies only on hosts that have it.
func parseGroup(name string) (string, error) {
	if name == "" || name == DefaultGroup {
		return name, nil
	}
	_, err := user.LookupGroup(name)
	return name, err
}

// A namespace goes into the names of containers, pods and directories.
var namespacePattern = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9_-]{0,61}[a-zA-Z0-9])?$`)

func parseNamespace(text string) (string, error) {
	if !namespacePattern.MatchString(text) {
		return "", fmt.Errorf("%q is not 1 to 63 letters, digits, - and _, with a letter or digit at each end", text)
	}
	return text, nil
}

func (p pathBase) resolve(name string) (string, error) {
	if rest, found := strings.CutPrefix(name, "~/"); found {
		name = filepath.Join(p.home, rest)
	}
	if name == "" {
		return "", errors.New("the path is empty")
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(p.dir, name)
	}
	return filepath.Abs(name)
}

func path(field *string) parser {
	return parser{set: func(at pathBase, values []string) (err error) {
		*field, err = at.resolve(strings.TrimSpace(values[0]))
		return err
	}}
}

// An Address is where a supervisor listens. Its Network is unix or tcp.
type Address struct{ Network, Address string }

func (a Address) String() string { return a.Network + "://" + a.Address }

func addresses(field *[]Address) parser {
	return parser{list: true, set: func(at pathBase, values []string) error {
		if *field = nil; len(values) == 0 {
			return errors.New("the list is empty")
		}
		for _, text := range values {
			address, err := parseAddress(at, strings.TrimSpace(text))
			if err != nil {
				return err
			}
			if !slices.Contains(*field, address) {
				*field = append(*field, address)
			}
		}
		return nil
	}}
}

func parseAddress(at pathBase, text string) (Address, error) {
	if name, found := strings.CutPrefix(text, "unix://"); found || strings.HasPrefix(text, "/") {
		name, err := at.resolve(name)
		return Address{"unix", name}, err
	}
	hostPort := strings.TrimSuffix(strings.TrimPrefix(text, "tcp://"), "/")
	host, port, _ := net.SplitHostPort(hostPort) // After an error the port is empty, which is refused below.
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.Contains(host, "/") {
		return Address{}, proto.CodeInvalidRequest.Errorf("cannot read %q as an address", text).
			WithHint("write it as unix:///PATH or tcp://HOST:PORT; tls_cert turns TLS on")
	}
	return Address{"tcp", hostPort}, nil
}
