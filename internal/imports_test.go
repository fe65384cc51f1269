// Package internal_test holds the rules on which package may import which.
package internal_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/bulkhead-sandbox/bulkhead/"

// A rule forbids the packages under from to use those under banned.
type rule struct {
	why             string
	from, except    []string
	banned, allowed []string
	// direct rules look at a package's own imports, not at all that it links.
	direct bool
}

// Roots that stand for every package of this module, and of any other.
const (
	ours     = "bulkhead"
	external = "external"
)

// testSupport is test code that needs the supervisor's internal packages, and so cannot be under e2e.
var testSupport = in("supervisor/internal/backend/driver/fake", "supervisor/drivertest", "supervisor/internal/sim")

// layers are the folders of supervisor/internal, from the top down.
var layers = []string{"host", "front", "work", "record", "lifecycle", "backend"}

// layerRules forbid each layer to use those above it, and the clients.
func layerRules() (found []rule) {
	above := in("supervisor/internal/client")
	for _, layer := range layers {
		own := in("supervisor/internal/" + layer)
		found = append(found, rule{why: "a layer uses only itself and those below", from: own, banned: slices.Clone(above)})
		above = append(above, own...)
	}
	return found
}

var rules = []rule{
	{why: "agent and supervisor never import each other", from: in("agent"), banned: in("supervisor")},
	{why: "agent and supervisor never import each other", from: in("supervisor"), banned: in("agent")},
	{why: "shared code knows neither side", from: in("internal", "proto"), banned: in("agent", "supervisor")},
	{why: "no program links test code", from: in("agent", "supervisor", "proto", "internal"), banned: in("e2e")},
	{why: "proto uses only the standard library", from: in("proto"), banned: []string{ours, external}, except: in("proto/client")},
	{
		why:     "the CLI knows only the public client",
		from:    in("supervisor/cmd/bulkhead", "supervisor/internal/client"),
		banned:  in("supervisor"),
		allowed: in("supervisor/internal/client"),
	},
	{
		why:    "only the supervisor's main names a concrete driver",
		from:   in("supervisor"),
		banned: in("supervisor/internal/backend/driver/docker", "supervisor/internal/backend/driver/kube"),
		except: in("supervisor/cmd/bulkhead-supervisor", "supervisor/drivertest"),
	},
	{why: "no program links the fake driver or the code that tests with it", from: in("supervisor"), banned: testSupport, except: testSupport},
	{why: "Kubernetes stays in its driver", from: []string{ours}, banned: []string{"k8s.io"}, except: in("supervisor/internal/backend/driver/kube", "e2e"), direct: true},
	{why: "Docker stays in its driver", from: []string{ours}, banned: []string{"github.com/moby"}, except: in("supervisor/internal/backend/driver/docker", "e2e", "images"), direct: true},
	{
		why:    "compatibility routes only translate to native calls",
		from:   in("agent/internal/compat", "supervisor/internal/front/rockapi", "supervisor/internal/front/e2b", "internal/dialect"),
		banned: append(in("agent/internal/reaper", "agent/internal/process", "supervisor/internal/backend/store", "supervisor/internal/backend/driver", "supervisor/internal/lifecycle/sandbox"), "os/exec", "syscall"),
		direct: true,
	},
	{why: "an API reaches agents, engines and the store only through package calls", from: in("supervisor/internal/front"), banned: in("supervisor/internal/backend", "supervisor/internal/lifecycle", "proto/client"), direct: true},
	{why: "history only keeps rows", from: in("supervisor/internal/record/history"), banned: in("supervisor/internal/backend/agentconn", "supervisor/internal/lifecycle")},
	{why: "decisions do no I/O", from: in("supervisor/internal/lifecycle/plan", "supervisor/internal/lifecycle/health", "supervisor/internal/record/diagnose"), banned: []string{"os", "net", "database", "log", module + "supervisor/internal/backend/store"}, direct: true},
	{why: "only the reaper forks", from: in("agent"), banned: []string{"os/exec"}, direct: true},
}

func in(dirs ...string) []string {
	paths := make([]string, len(dirs))
	for i, dir := range dirs {
		paths[i] = module + dir
	}
	return paths
}

func under(path string, roots []string) bool {
	first, _, _ := strings.Cut(path, "/")
	own := strings.HasPrefix(path, module)
	return slices.ContainsFunc(roots, func(root string) bool {
		return path == root || strings.HasPrefix(path, root+"/") || root == ours && own || root == external && !own && strings.Contains(first, ".")
	})
}

func TestImportRules(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}};{{join .Imports " "}};{{join .Deps " "}}`, module+"...").Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	for _, r := range append(layerRules(), rules...) {
		checked := 0
		for line := range strings.Lines(string(out)) {
			fields := strings.Split(strings.TrimSpace(line), ";")
			pkg, used := fields[0], fields[2]
			if r.direct {
				used = fields[1]
			}
			if !under(pkg, r.from) || under(pkg, r.except) {
				continue
			}
			checked++
			for dep := range strings.FieldsSeq(used) {
				if under(dep, r.banned) && !under(dep, r.allowed) {
					t.Errorf("%s uses %s, but %s", pkg, dep, r.why)
				}
			}
		}
		if checked == 0 {
			t.Errorf("no package falls under the rule that %s", r.why)
		}
	}
}

func TestEveryFolderOfTheSupervisorIsALayer(t *testing.T) {
	folders, err := os.ReadDir("../supervisor/internal")
	if err != nil {
		t.Fatal(err)
	}
	for _, folder := range folders {
		if name := folder.Name(); !slices.Contains(layers, name) && name != "client" && name != "sim" {
			t.Errorf("supervisor/internal/%s is in no layer", name)
		}
	}
}
