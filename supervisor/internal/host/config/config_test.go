package config

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// load reads text as DIR/config.toml, with NAME=VALUE words as the environment and the rest as flags.
func load(t testing.TB, dir, text string, words ...string) (*Config, error) {
	t.Helper()
	write(t, filepath.Join(dir, "config.toml"), text)
	variables := map[string]string{"HOME": "/home/ada"}
	var args []string
	for _, word := range words {
		if name, value, _ := strings.Cut(word, "="); strings.HasPrefix(word, "--") {
			args = append(args, word)
		} else {
			variables[name] = value
		}
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return Load(flags, Environment{
		Getenv: func(name string) string { return variables[name] },
		Root:   true, Executable: "/usr/bin/bulkhead-supervisor", File: filepath.Join(dir, "config.toml"),
	})
}

func write(t testing.TB, name, text string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func mustLoad(t *testing.T, dir, text string, words ...string) *Config {
	t.Helper()
	c, err := load(t, dir, text, words...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestTheShippedFileShowsEveryKeyWithItsDefault(t *testing.T) {
	shipped, err := os.ReadFile("../../../packaging/config.toml")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	want := mustLoad(t, dir, "")
	uncommented := regexp.MustCompile(`(?m)^#(\w)`).ReplaceAll(shipped, []byte("$1"))
	for _, text := range [][]byte{shipped, uncommented} {
		if diff := cmp.Diff(want, mustLoad(t, dir, string(text))); diff != "" {
			t.Error(diff)
		}
	}
	manual, err := os.ReadFile("../../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range want.settings() {
		_, name := split(s.key)
		if !regexp.MustCompile(`(?m)^# *` + name + ` = `).Match(shipped) {
			t.Errorf("the shipped file lacks %s", s.key)
		}
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("the manual lacks %s", s.key)
		}
	}
}

func TestFlagsOverTheEnvironmentOverTheFile(t *testing.T) {
	dir := t.TempDir()
	c := mustLoad(t, dir, `
namespace = "file"
state_dir = "state"
agent_binary = "~/agent"
listen = "/a.sock"
history = { max_upload = 1_024, retention = "1d" }
[lifecycle]
probe_interval = 0.25
`, "BULKHEAD_NAMESPACE=env", "--namespace=flag", "BULKHEAD_HISTORY_RETENTION=2h", "BULKHEAD_LISTEN=unix:///b.sock, 127.0.0.1:7070", "BULKHEAD_TOKEN= t \n")
	got := []any{c.Sandbox.Namespace, c.RunDir, c.StateDir, c.AgentBinary, c.History.MaxUpload, c.History.Retention, c.Sandbox.ProbeInterval, c.Listen, c.Access.Tokens}
	want := []any{
		"flag", "/run/bulkhead/flag", filepath.Join(dir, "state"), "/home/ada/agent", int64(1024), 2 * time.Hour, 250 * time.Millisecond,
		[]Address{{"unix", "/b.sock"}, {"tcp", "127.0.0.1:7070"}}, []string{"t"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyThisServicesDirectoriesAreTakenFromSystemd(t *testing.T) {
	c := mustLoad(t, t.TempDir(), "", "STATE_DIRECTORY=/srv/bulkhead", "RUNTIME_DIRECTORY=/run/ci-runner")
	if c.StateDir != "/srv/bulkhead" || c.RunDir != "/run/bulkhead/default" {
		t.Errorf("got %s and %s", c.StateDir, c.RunDir)
	}
}

func TestFilesAsWindowsEditorsSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			return encoded
		}
	}
	for name, save := range map[string]func(string) string{
		"UTF-8 with a mark": func(text string) string { return "\uFEFF" + text },
		"UTF-16LE":          utf16(unicode.LittleEndian),
		"UTF-16BE":          utf16(unicode.BigEndian),
		"Windows-1252":      func(text string) string { return strings.ReplaceAll(text, "é", "\xe9") },
	} {
		dir := t.TempDir()
		write(t, filepath.Join(dir, "tokens"), save("# José\r\none\r\n\r\n two"))
		c := mustLoad(t, dir, save("token_file = \"tokens\" # José's\r\n[defaults]\r\nmemory = \"1 GB\""))
		if c.Sandbox.Limits.Memory != 1<<30 || !cmp.Equal(c.Access.Tokens, []string{"one", "two"}) {
			t.Errorf("%s: got %d bytes and tokens %q", name, c.Sandbox.Limits.Memory, c.Access.Tokens)
		}
	}
}

func TestRefusalsSayWhereAndWhatNext(t *testing.T) {
	for _, c := range []struct{ text, word, message, hint string }{
		{text: "\n\nnamspace = 'x'", message: `config.toml:3: unknown key "namspace"`, hint: "namespace"},
		{text: "[history]\nlisten = '/a'", message: `config.toml:2: unknown key "history.listen"`, hint: "above the first [table]"},
		{text: "probe_interval = 1", message: "config.toml:1: unknown key", hint: "under [lifecycle]"},
		{text: "State-Dir = '/a'", message: "config.toml:1: unknown key", hint: "write it as state_dir"},
		{text: "token = 'x'", message: "config.toml:1: unknown key", hint: "token_file"},
		{text: "\n[histroy]", message: `config.toml:2: unknown table "histroy"`, hint: "[history]"},
		{text: "[[history]]", message: "config.toml:1: unknown table"},
		{text: "[defaults]\r\n\r\nmemory = 'lots'", message: "config.toml:3: bad value for defaults.memory", hint: "512m"},
		{text: "[defaults]\nmemory = 512", message: "config.toml:2: bad value for defaults.memory: 512 B is less than", hint: "bare number"},
		{text: "[defaults]\nmemory = 512m", message: "config.toml:2: ", hint: "quotes"},
		{text: "[lifecycle]\nworkers = 0", message: "config.toml:2: bad value for lifecycle.workers"},
		{text: "[lifecycle]\nbackoff = '0s'", message: "config.toml:2: bad value for lifecycle.backoff"},
		{text: "defaults.cpus = nan", message: "config.toml:1: bad value for defaults.cpus"},
		{text: "defaults.cpus = 0.001", message: "config.toml:1: bad value for defaults.cpus"},
		{text: "defaults.disk = 10", message: "config.toml:1: bad value for defaults.disk: 10 B is too little", hint: "10g"},
		{text: "socket_group = 'no-such-group'", message: "config.toml:1: bad value for socket_group"},
		{text: "driver = 'kubernetes'", message: "no image", hint: "agent_image"},
		{text: "\r\nstate_dir = '/srv/b\xfclkhead'", message: "config.toml:2: bad value for state_dir", hint: "save the file as UTF-8"},
		{text: "driver =\u00a0'docker'", message: "config.toml:1: ", hint: "plain spaces"},
		{text: "driver = true", message: "config.toml:1: bad value for driver"},
		{text: "driver = ['docker', 'docker']", message: "not a list"},
		{text: "driver = 'docker'\ndriver = 'docker'", message: "config.toml:2: "},
		{text: "listen = []", message: "config.toml:1: bad value for listen"},
		{text: "listen = 'https://127.0.0.1:1'", message: "bad value for listen", hint: "tls_cert"},
		{text: "tls_key = 'k'", message: "only one of", hint: "both"},
		{text: "token_file = 'absent'", message: "cannot read the tokens"},
		{word: "BULKHEAD_DRIVER=podman", message: `BULKHEAD_DRIVER: bad value for driver: "podman" is none of docker, kubernetes`},
		{word: "--namespace=a.b", message: "--namespace: bad value"},
		{word: "--listen=tcp://127.0.0.1:7070", message: "without a token", hint: "BULKHEAD_TOKEN"},
		{word: "--config=/absent.toml", message: "cannot read the config file"},
	} {
		_, err := load(t, t.TempDir(), c.text, c.word)
		if !errors.Is(err, proto.CodeInvalidRequest) || !strings.Contains(err.Error(), c.message) || !strings.Contains(proto.ErrorOf(err).Hint, c.hint) {
			t.Errorf("%q %s: got %+v, want %q with a hint of %q", c.text, c.word, proto.ErrorOf(err), c.message, c.hint)
		}
	}
}

func FuzzFile(f *testing.F) {
	f.Add("listen = ['/a']\nhistory = { retention = '1d' }\n[defaults]\ncpus = 1.5\n")
	f.Fuzz(func(t *testing.T, text string) {
		err := applyFile(new(Config).settings(), "config.toml", []byte(text), Environment{Getenv: func(string) string { return "" }})
		if err != nil && !errors.Is(err, proto.CodeInvalidRequest) {
			t.Errorf("%v has no code", err)
		}
	})
}
