// Package dist checks each way to install Bulkhead, by running the demo on what it installs.
package dist

import (
	"debug/buildinfo"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
)

const module = "github.com/bulkhead-sandbox/bulkhead"

func TestMain(m *testing.M) { harness.Main(m) }

func sh(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, rig.Env(env...)
	return strings.TrimSpace(harness.Run(t, cmd).OK(t))
}

// demo fails unless each of its steps goes as told. It works outside the checkout.
func demo(t *testing.T, bin string) {
	t.Helper()
	printed := strings.Split(strings.TrimSpace(harness.Make(t, "--no-print-directory", "demo", "BIN="+bin)), "\n")
	t.Log(printed[len(printed)-1])
}

func checkLayout(t *testing.T, root, prefix string) {
	t.Helper()
	for _, path := range []string{
		"lib/sysusers.d/bulkhead.conf", "share/doc/bulkhead/config.toml", "share/bash-completion/completions/bulkhead",
		"share/zsh/site-functions/_bulkhead", "share/fish/vendor_completions.d/bulkhead.fish",
		"share/man/man1/bulkhead-exec.1.gz", "share/man/man8/bulkhead-supervisor.8", "share/man/man8/bulkhead-agent.8",
	} {
		if info, err := os.Stat(filepath.Join(root, path)); err != nil || info.Size() == 0 {
			t.Errorf("%s is missing or empty", path)
		}
	}
	unit := string(harness.Must(os.ReadFile(filepath.Join(root, "lib/systemd/system/bulkhead.service")))(t))
	if want := "ExecStart=" + prefix + "/bin/bulkhead-supervisor\n"; !strings.Contains(unit, want) {
		t.Errorf("the unit lacks %q", want)
	}
}

func checkStatic(t *testing.T, bin, arch string) {
	t.Helper()
	for _, program := range rig.Programs {
		file := harness.Must(elf.Open(filepath.Join(bin, string(program))))(t)
		dynamic := slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
		if dynamic || file.Machine != map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[arch] {
			t.Errorf("%s for %s is for %s; dynamically linked: %t", program, arch, file.Machine, dynamic)
		}
		harness.Check(t, file.Close())
	}
}

func TestPackages(t *testing.T) {
	const version = "1.2.3"
	dir := harness.Dir(t)
	harness.Make(t, "dist", "VERSION="+version, "DIST="+dir)
	if sums := sh(t, dir, "sha256sum --check SHA256SUMS"); strings.Count(sums, ": OK") != 11 {
		t.Errorf("want a tarball, a .deb and an .rpm for two architectures, three clients, a wheel and an sdist, got:\n%s", sums)
	}
	for platform, program := range map[string]string{"darwin-arm64": "bulkhead", "darwin-amd64": "bulkhead", "windows-amd64": "bulkhead.exe"} {
		name := "bulkhead-" + version + "-" + platform
		sh(t, dir, "tar -xzf "+name+".tar.gz")
		built := harness.Must(buildinfo.ReadFile(filepath.Join(dir, name, program)))(t).String()
		if system, arch, _ := strings.Cut(platform, "-"); !strings.Contains(built, "GOOS="+system) || !strings.Contains(built, "GOARCH="+arch) {
			t.Errorf("the CLI for %s is:\n%s", platform, built)
		}
	}
	for _, arch := range []string{"amd64", "arm64"} {
		name := "bulkhead-" + version + "-linux-" + arch
		sh(t, dir, "tar -xzf "+name+".tar.gz; dpkg-deb -x bulkhead_"+version+"_"+arch+".deb "+arch+"; test -s "+arch+"/etc/bulkhead/config.toml")
		for prefix, root := range map[string]string{"/usr/local": filepath.Join(dir, name), "/usr": filepath.Join(dir, arch, "usr")} {
			checkLayout(t, root, prefix)
			checkStatic(t, filepath.Join(root, "bin"), arch)
		}
	}
	bin := filepath.Join(dir, sh(t, dir, "go env GOHOSTARCH"), "usr", "bin")
	for _, program := range rig.Programs {
		if got := sh(t, bin, "./"+string(program)+" --version"); !strings.Contains(got, version) {
			t.Errorf("%s calls itself %q", program, got)
		}
	}
	demo(t, bin)
}

func TestMakeInstall(t *testing.T) {
	prefix := harness.Dir(t)
	harness.Make(t, "install", "PREFIX="+prefix)
	checkLayout(t, prefix, prefix)
	demo(t, filepath.Join(prefix, "bin"))
}

// Git is told to take the module's URL for this checkout, so what is installed is the last commit.
func TestGoInstallFromAGitURL(t *testing.T) {
	dir, root := harness.Dir(t), harness.Rig().Root
	commit := sh(t, root, "git rev-parse HEAD")
	sh(t, dir, `git init --quiet --bare --initial-branch=main origin; git -C "$ROOT" push --quiet "$PWD/origin" HEAD:refs/heads/main`, "ROOT="+root)
	sh(t, dir, `go install "$M/agent/cmd/bulkhead-agent@$C" "$M/supervisor/cmd/bulkhead-supervisor@$C" "$M/supervisor/cmd/bulkhead@$C"`,
		"M="+module, "C="+commit, "CGO_ENABLED=0", "GOBIN="+filepath.Join(dir, "bin"), "GOPRIVATE="+module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+dir+"/origin.insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	version := harness.Must(buildinfo.ReadFile(filepath.Join(dir, "bin", "bulkhead")))(t).Main.Version
	if got := sh(t, dir, "bin/bulkhead --version"); !strings.Contains(got, strings.TrimPrefix(version, "v")) {
		t.Errorf("version %s calls itself %q", version, got)
	}
	demo(t, filepath.Join(dir, "bin"))
}
