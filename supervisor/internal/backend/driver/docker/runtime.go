package docker

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// A runtime is one of the programs that an engine can run containers with.
type runtime struct {
	// name is empty for the engine's default, where that need not be asked for.
	name   string
	gVisor bool
}

// gVisorFlags are those that a sandbox needs runsc to have. The first value of each is the one to advise.
var gVisorFlags = []struct {
	name    string
	values  []string
	without string
}{
	{"host-uds", []string{"open", "all"}, "the agent cannot reach the supervisor"},
	{"overlay2", []string{"none"}, "files outside the workspace are lost at each stop, and are in no snapshot"},
}

// runtimeFor returns the runtime that a spec names, or says why sandboxes cannot use it.
func (d *Driver) runtimeFor(ctx context.Context, name string) (runtime, error) {
	facts, err := d.facts(ctx)
	if err != nil {
		return runtime{}, err
	}
	if chosen, err := facts.runtime(name); err == nil {
		return chosen, nil
	}
	if facts, err = d.freshFacts(ctx); err != nil {
		return runtime{}, err
	}
	return facts.runtime(name)
}

func (f engineFacts) runtime(asked string) (runtime, error) {
	name := cmp.Or(asked, f.Info.DefaultRuntime)
	settings, known := f.Info.Runtimes[name]
	switch {
	case name != f.Info.DefaultRuntime && f.IgnoresRuntime:
		return runtime{}, proto.CodeUnsupported.Errorf("cannot use the runtime %s: through Docker's API, %s runs every container with %s", name, f.Product, f.Info.DefaultRuntime).
			WithHint("leave out --runtime, or use Docker")
	// The engine looks for a containerd shim, such as io.containerd.kata.v2, only when it is asked for one.
	case name != f.Info.DefaultRuntime && !known && !strings.Contains(name, "."):
		return runtime{}, proto.CodeUnsupported.Errorf("cannot use the runtime %s: %s has only %s", name, f.Product, strings.Join(slices.Sorted(maps.Keys(f.Info.Runtimes)), ", ")).
			WithHint("name one of those, or add it to \"runtimes\" in the engine's daemon.json and run: systemctl reload docker")
	}
	chosen := runtime{name: asked, gVisor: f.isGVisor(name)}
	// Only a runtime that is given by its program shows its flags.
	if !chosen.gVisor || !strings.Contains(path.Base(settings.Path), "runsc") || f.IgnoresRuntime {
		return chosen, nil
	}
	var flags, effects []string
	for _, flag := range gVisorFlags {
		if !slices.Contains(flag.values, flagValue(settings.Args, flag.name)) {
			flags = append(flags, "--"+flag.name+"="+flag.values[0])
			effects = append(effects, "without "+flags[len(flags)-1]+", "+flag.without)
		}
	}
	if len(flags) > 0 {
		return chosen, proto.CodeUnsupported.Errorf("cannot use the runtime %s: %s", name, strings.Join(effects, "; ")).
			WithHint("add %s to its \"runtimeArgs\" in the engine's daemon.json, and run: systemctl reload docker", strings.Join(flags, " and "))
	}
	return chosen, nil
}

func (f engineFacts) isGVisor(name string) bool {
	settings := f.Info.Runtimes[name]
	words := name + " " + path.Base(settings.Path) + " " + settings.Type
	return strings.Contains(words, "runsc") || strings.Contains(words, "gvisor")
}

// flagValue reads arguments as Go's flag package does: with one dash or two, and the last one counts.
func flagValue(args []string, name string) (value string) {
	for i, arg := range args {
		switch key, given, joined := strings.Cut(strings.TrimLeft(arg, "-"), "="); {
		case key != name:
		case joined:
			value = given
		case i+1 < len(args):
			value = args[i+1]
		}
	}
	return value
}

// helperRuntime is empty for the default. A helper runs nothing of a sandbox's, and needs the host's own kernel.
func (f engineFacts) helperRuntime() string {
	if f.isGVisor(f.Info.DefaultRuntime) {
		return "runc"
	}
	return ""
}

// runtimeChecks judges each of the engine's gVisor runtimes.
func (f engineFacts) runtimeChecks() (checks []proto.Check) {
	for _, name := range slices.Sorted(maps.Keys(f.Info.Runtimes)) {
		if !f.isGVisor(name) || f.IgnoresRuntime && name != f.Info.DefaultRuntime {
			continue
		}
		_, err := f.runtime(name)
		check := driver.Verdict("runtime "+name, "--runtime "+name+" is gVisor, which needs --host-uds=open and --overlay2=none; neither is seen to be missing", err)
		if err != nil && name != f.Info.DefaultRuntime {
			check.Status = proto.CheckWarning
		}
		checks = append(checks, check)
	}
	return checks
}
