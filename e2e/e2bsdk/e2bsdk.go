// Package e2bsdk runs this folder's scripts, which use E2B's JavaScript SDK, against a supervisor.
// package-lock.json pins two releases of the SDK, one for each generation of its routes.
package e2bsdk

import (
	"context"
	"embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
)

// The supervisor's tokens. Older SDKs take only a key of hexadecimal digits, after a prefix.
const (
	Token         = "0123456789abcdef0123456789abcdef"
	ReadOnlyToken = "fedcba9876543210fedcba9876543210"
)

var (
	//go:embed package.json
	manifest string
	//go:embed package-lock.json
	lockFile string
	//go:embed *.mjs
	scripts embed.FS

	listening = regexp.MustCompile(`listening.*tcp://(127\.0\.0\.1:\d+)`)
)

// An SDK is installed, and pointed at a supervisor of its own.
type SDK struct {
	*harness.Supervisor
	node, dir string
}

// Start starts a supervisor with a TCP listener, whose template "base" is image.
func Start(t testing.TB, image harness.Image, config string) *SDK {
	t.Helper()
	bin := harness.Must(findNode())(t)
	s := &SDK{node: filepath.Join(bin, "node"), dir: harness.Dir(t)}
	harness.Check(t, os.CopyFS(s.dir, scripts))
	harness.Check(t, os.Symlink(filepath.Join(harness.Must(install(bin))(t), "node_modules"), filepath.Join(s.dir, "node_modules")))
	s.Supervisor = harness.StartSupervisor(t, harness.Options{
		Config: config, Flags: []string{"--listen", "tcp://127.0.0.1:0"},
		Env: []string{"BULKHEAD_TOKEN=" + Token, "BULKHEAD_READ_ONLY_TOKEN=" + ReadOnlyToken, "BULKHEAD_E2B_BASE_IMAGE=" + harness.SharedEngine(t).Image(t, image)},
	})
	return s
}

// Script returns the command that runs a script. Without these variables, the SDK would call E2B's cloud.
func (s *SDK) Script(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	addresses := listening.FindAllStringSubmatch(s.Log(), -1)
	if addresses == nil {
		t.Fatal("the supervisor's log names no TCP address")
	}
	address := "http://" + addresses[len(addresses)-1][1]
	cmd := exec.CommandContext(t.Context(), s.node, append([]string{name}, args...)...)
	cmd.Dir = s.dir
	cmd.Env = slices.DeleteFunc(s.Command(t).Env, func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasPrefix(name, "E2B_") || strings.HasSuffix(name, "_PROXY")
	})
	cmd.Env = append(cmd.Env, "E2B_API_URL="+address, "E2B_SANDBOX_URL="+address, "E2B_DOMAIN=localhost", "E2B_API_KEY=e2b_"+Token, "READ_ONLY_KEY="+ReadOnlyToken)
	return cmd
}

// findNode returns the folder of a Node.js that runs the SDK, with npm. It installs one if it must.
func findNode() (string, error) {
	if bin, ok := nodeOnPath(); ok {
		return bin, harness.Rig().Need("npm", "npm")
	}
	if _, err := exec.LookPath("micromamba"); err == nil {
		const release = "nodejs=22"
		prefix, err := harness.Rig().Cached("node", release, func(path string) error {
			rig.Say("Node.js 20 or later is missing: installing conda-forge's with micromamba")
			_, err := rig.Output(exec.CommandContext(context.Background(), "micromamba", "create", "--yes", "--quiet", "--prefix", path, "--channel", "conda-forge", release))
			return err
		})
		return filepath.Join(prefix, "bin"), err
	}
	err := harness.Rig().Need("npm", "npm")
	bin, ok := nodeOnPath()
	if !ok {
		err = errors.Join(errors.New("cannot find Node.js 20 or later, which Debian has from release 13 on: install it, or micromamba"), err)
	}
	return bin, err
}

func nodeOnPath() (bin string, ok bool) {
	node, err := exec.LookPath("node")
	if err == nil {
		err = exec.CommandContext(context.Background(), node, "-e", "process.exit(parseInt(process.versions.node) >= 20 ? 0 : 1)").Run()
	}
	return filepath.Dir(node), err == nil
}

// install returns a folder that has the pinned packages.
func install(bin string) (string, error) {
	return harness.Rig().Cached("e2b-sdk", manifest+lockFile, func(dir string) error {
		rig.Say("installing E2B's SDK with npm")
		err := errors.Join(os.Mkdir(dir, 0o755),
			os.WriteFile(filepath.Join(dir, "package.json"), []byte(manifest), 0o644), os.WriteFile(filepath.Join(dir, "package-lock.json"), []byte(lockFile), 0o644))
		if err != nil {
			return err
		}
		// The shell looks npm up in the new PATH, and npm then finds node there.
		cmd := exec.CommandContext(context.Background(), "sh", "-c", "npm ci --ignore-scripts --no-audit --no-fund")
		cmd.Dir, cmd.Env = dir, rig.Env("PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
		_, err = rig.Output(cmd)
		return err
	})
}
