package cli

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

type invocation struct {
	stdout, stderr string
	status         int
}

func invoke(host string, args ...string) invocation {
	var stdout, stderr strings.Builder
	status := Main(append([]string{"--host", host}, args...), strings.NewReader(""), &stdout, &stderr)
	return invocation{stdout.String(), stderr.String(), status}
}

func absentSupervisor(t *testing.T) string {
	t.Helper()
	return "unix://" + filepath.Join(t.TempDir(), "s")
}

// A cannedSupervisor gives one reply to every request, and keeps the last body.
type cannedSupervisor struct {
	url  string
	mu   sync.Mutex
	body []byte
}

func canned(t *testing.T, reply any) *cannedSupervisor {
	t.Helper()
	s := new(cannedSupervisor)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.body, _ = io.ReadAll(r.Body)
		if failure, ok := reply.(proto.ErrorReply); ok {
			w.WriteHeader(failure.Error.Code.Status())
		}
		_ = json.NewEncoder(w).Encode(reply)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *cannedSupervisor) received(t *testing.T, into any) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := json.Unmarshal(s.body, into); err != nil {
		t.Fatalf("request %q: %v", s.body, err)
	}
}

func eachVerb(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		eachVerb(child, visit)
	}
}

func TestEveryHelpHasAnExample(t *testing.T) {
	eachVerb(Commands(), func(cmd *cobra.Command) {
		got := invoke("", append(strings.Fields(cmd.CommandPath())[1:], "--help")...)
		_, examples, _ := strings.Cut(got.stdout, "Examples:\n")
		if got.status != 0 || cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) || examples == "" {
			t.Errorf("%s --help has no summary, or no example of itself: %+v", cmd.CommandPath(), got)
		}
	})
}

func TestExamplesUseRealVerbsAndFlags(t *testing.T) {
	call := regexp.MustCompile(`bulkhead ([^\n|<>()'"$]*)`)
	eachVerb(Commands(), func(owner *cobra.Command) {
		for _, match := range call.FindAllStringSubmatch(owner.Example, -1) {
			ours, _, _ := strings.Cut(match[1], " -- ")
			cmd, words, err := Commands().Find(strings.Fields(ours))
			if err != nil || cmd.HasSubCommands() {
				t.Errorf("%s: the example %q names no verb", owner.CommandPath(), match[0])
				continue
			}
			for _, word := range words {
				if name, long := strings.CutPrefix(word, "--"); long && cmd.Flag(name) == nil {
					t.Errorf("%s: the example %q has the unknown flag %s", owner.CommandPath(), match[0], word)
				}
			}
		}
	})
}

func TestFailuresNameCauseAndNextStep(t *testing.T) {
	host := absentSupervisor(t)
	for line, want := range map[string]struct {
		status      int
		code        proto.Code
		cause, next string
	}{
		"ls":                                    {1, proto.CodeUnreachable, "cannot reach the supervisor", "bulkhead-supervisor"},
		"stop a b":                              {1, proto.CodeUnreachable, "cannot reach the supervisor", "bulkhead-supervisor"},
		"exec box --timeout 1":                  {125, proto.CodeInvalidRequest, "the command is missing", "bulkhead exec --help"},
		"exec --timeout soon box":               {125, proto.CodeInvalidRequest, `--timeout: cannot read "soon"`, "90s"},
		"exec box --env BULKHEAD_NOT_SET":       {125, proto.CodeInvalidRequest, "not set here", "BULKHEAD_NOT_SET=VALUE"},
		"run":                                   {125, proto.CodeInvalidRequest, "--image is missing", "bulkhead run --help"},
		"statsu box":                            {2, proto.CodeInvalidRequest, "not a bulkhead command", "bulkhead status"},
		"command lst box":                       {2, proto.CodeInvalidRequest, "not a bulkhead command", "bulkhead command ls"},
		"status":                                {2, proto.CodeInvalidRequest, "NAME is missing", "bulkhead status --help"},
		"status a b":                            {2, proto.CodeInvalidRequest, `"b" is one argument too many`, "--help"},
		"ls --frob":                             {2, proto.CodeInvalidRequest, "unknown flag", "bulkhead ls --help"},
		"create box":                            {2, proto.CodeInvalidRequest, "--image is missing", "--help"},
		"create box debian":                     {2, proto.CodeInvalidRequest, "too many", "after --image"},
		"create box --image i --memory lots":    {2, proto.CodeInvalidRequest, `--memory: cannot read "lots"`, "512m"},
		"create box --image i --storage floppy": {2, proto.CodeInvalidRequest, "floppy", "persistent, ephemeral"},
		"create box --image i --mount /a":       {2, proto.CodeInvalidRequest, "as a mount", ":ro"},
		"create box --image i --tmpfs /a":       {2, proto.CodeInvalidRequest, "a path and a size", "64m"},
		"create box --image i --cpus nan":       {2, proto.CodeInvalidRequest, "a number of cores", "0.5"},
		"create box --image i --pids many":      {2, proto.CodeInvalidRequest, `--pids: cannot use "many"`, "--help"},
		"crate box --image i":                   {2, proto.CodeInvalidRequest, "not a bulkhead command", "bulkhead create"},
		"unpause box":                           {2, proto.CodeInvalidRequest, "not a bulkhead command", "bulkhead start"},
		"logs box":                              {2, proto.CodeInvalidRequest, "not a bulkhead log command", "ls|search|tail|download NAME"},
		"log search box error":                  {2, proto.CodeInvalidRequest, "too many", "after -k"},
		"kill box":                              {2, proto.CodeInvalidRequest, "ID is missing", "bulkhead stop"},
		"rm -f box":                             {2, proto.CodeInvalidRequest, "unknown shorthand flag", "--yes"},
		"run --image i --detach":                {125, proto.CodeInvalidRequest, "unknown flag", "bulkhead exec --detach"},
		"extend box forever":                    {2, proto.CodeInvalidRequest, "as a duration", "1h30m"},
		"rm box":                                {1, proto.CodeInvalidRequest, "without asking", "--yes"},
		"rebuild box":                           {1, proto.CodeInvalidRequest, "without asking", "outside the workspace"},
		"restore box":                           {1, proto.CodeInvalidRequest, "without asking", "--yes"},
		"restore box --yes":                     {1, proto.CodeBadArchive, "empty", "bulkhead backup"},
		"restore box /absent.tar":               {1, proto.CodeInvalidRequest, "no such file", "name"},
	} {
		got := invoke(host, strings.Fields(line)...)
		cause, next, _ := strings.Cut(strings.TrimSuffix(got.stderr, "\n"), "\nhint: ")
		if got.status != want.status || got.stdout != "" || strings.Count(got.stderr, "\n") != 2 || !strings.Contains(cause, want.cause) || !strings.Contains(next, want.next) {
			t.Errorf("%s: got %+v, want %+v", line, got, want)
		}

		got = invoke(host, strings.Fields(line+" -o json")...)
		var reply proto.ErrorReply
		if err := json.Unmarshal([]byte(got.stdout), &reply); err != nil || reply.Error == nil || reply.Error.Code != want.code || got.stderr != "" || got.status != want.status {
			t.Errorf("%s -o json: got %+v, want %+v", line, got, want)
		}
	}
}

func TestExecTellsItsFlagsFromTheCommands(t *testing.T) {
	server := canned(t, proto.Command{ID: "c"})
	for line, want := range map[string]proto.ExecRequest{
		"exec -d box -- ls -t":                   {Argv: []string{"ls", "-t"}},
		"exec box -d ls -t -o json":              {Argv: []string{"ls", "-t", "-o", "json"}},
		"exec -d -- box git log -- a":            {Argv: []string{"git", "log", "--", "a"}},
		"exec box -d -- ls --help":               {Argv: []string{"ls", "--help"}},
		"exec -e A=1,2 box -e B== -d -i -- env":  {Argv: []string{"env"}, Env: map[string]string{"A": "1,2", "B": "="}, OpenStdin: true},
		"exec box -d --session s -- cd a && pwd": {Script: "cd a && pwd", Session: "s"},
		"exec box -d --timeout 1.5 --max-output 2KiB -t top": {
			Argv: []string{"top"}, Timeout: 1500, MaxOutput: 2048, Terminal: &proto.WindowSize{Rows: 24, Cols: 80},
		},
	} {
		if got := invoke(server.url, strings.Fields(line)...); got != (invocation{stdout: "c\n"}) {
			t.Fatalf("%s: %+v", line, got)
		}
		var got proto.ExecRequest
		server.received(t, &got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", line, diff)
		}
	}
	if got := invoke(server.url, "exec", "box", "--help"); !strings.Contains(got.stdout, "Examples:") {
		t.Errorf("--help after NAME: %+v", got)
	}
}

func TestCreateFlagsMakeTheSpec(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("SECRET", "s3")
	server := canned(t, proto.Operation{ID: "op", State: proto.OpQueued})
	got := invoke(server.url, strings.Fields(`create box --image i --memory 1.5G --cpus 0.5 --pids 64 --disk 10g --tmpfs /t:16m
		--mount ./d:/d:ro --mount /e:/e --network none --user 7:7 --env SECRET --label k=v --storage ephemeral --recover manual
		--ttl 1h30m --idle-timeout 90 --on-expiry delete --pull never --health-cmd true --no-wait -- sleep --forever`)...)
	if got != (invocation{stdout: "op\n"}) {
		t.Fatalf("%+v", got)
	}
	want := proto.Spec{
		Name: "box", Image: "i", Command: []string{"sleep", "--forever"},
		Limits:  proto.Limits{Memory: 3 << 29, CPUs: 0.5, PIDs: 64, Disk: 10 << 30},
		Tmpfs:   []proto.Tmpfs{{Path: "/t", Size: 16 << 20}},
		Mounts:  []proto.Mount{{Source: filepath.Join(dir, "d"), Target: "/d", ReadOnly: true}, {Source: "/e", Target: "/e"}},
		Network: "none", User: "7:7", Env: map[string]string{"SECRET": "s3"}, Labels: map[string]string{"k": "v"},
		Storage: proto.StorageEphemeral, Recover: proto.RecoverManual, Pull: proto.PullNever,
		TTL: 5_400_000, IdleTimeout: 90_000, OnExpiry: proto.ExpiryDelete, HealthCommand: "true",
	}
	var spec proto.Spec
	server.received(t, &spec)
	if diff := cmp.Diff(want, spec); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSandboxTextStaysText(t *testing.T) {
	const evil = "evil\x1b[2J\r\u009b\u202e\nforged"
	command := proto.Command{ID: evil, State: evil, Text: evil, Session: evil}
	failure := &proto.Error{Code: proto.CodeInternal, Message: evil, Hint: evil}
	for line, reply := range map[string]any{
		"ls":             []proto.Sandbox{{Name: "box", Image: evil, Health: evil}},
		"ls --all":       proto.ErrorReply{Error: failure},
		"status box":     proto.Sandbox{StateReason: &proto.Reason{Message: evil}, Main: &command, Warnings: []string{evil}},
		"ps box":         []proto.Process{{PID: 1, State: evil, Args: evil, CommandID: evil}},
		"command ls box": []proto.Command{command},
		"kill box c":     command,
		"history box":    []proto.Call{{Caller: evil, Summary: evil, Result: &proto.Result{Outcome: evil, LimitsHit: []proto.Limit{evil}}}},
		"replay box":     proto.Replay{Sandbox: "b", Steps: []proto.ReplayStep{{Summary: evil, Detail: evil}}, FirstDifference: &proto.ReplayStep{Detail: evil}},
		"operation op":   proto.Operation{Progress: evil, Error: failure},

		"exec box --max-output 1 true": proto.Result{Message: evil, LimitsHit: []proto.Limit{evil}, Session: &proto.SessionReport{Notice: "a" + evil}},
	} {
		got := invoke(canned(t, reply).url, strings.Fields(line)...)
		text := got.stdout + got.stderr
		raw := func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }
		if !strings.Contains(text, `evil\x1b[2J`) || strings.ContainsFunc(text, raw) || strings.Contains(text, "\nforged") {
			t.Errorf("%s printed %q", line, text)
		}
	}
}

func TestJSONIsSafeOnATerminalToo(t *testing.T) {
	const evil = "a\u009b2J\u202e\x7f"
	got := invoke(canned(t, proto.Sandbox{Image: evil}).url, "status", "box", "-o", "json")
	var box proto.Sandbox
	if err := json.Unmarshal([]byte(got.stdout), &box); err != nil || box.Image != evil || strings.ContainsAny(got.stdout, "\u009b\u202e\x7f") {
		t.Errorf("%+v", got)
	}
}

func TestDoctorExplainsASupervisorThatItCannotUse(t *testing.T) {
	refusing := canned(t, proto.ErrorReply{Error: proto.CodeUnauthorized.Errorf("no token").WithHint("set BULKHEAD_TOKEN")})
	for host, fix := range map[string]string{absentSupervisor(t): "systemctl start", refusing.url: "BULKHEAD_TOKEN"} {
		got := invoke(host, "doctor", "-o", "json")
		var checks []proto.Check
		if err := json.Unmarshal([]byte(got.stdout), &checks); err != nil || got.status != 1 || len(checks) != 1 ||
			checks[0].Status != proto.CheckFailed || !strings.Contains(checks[0].Hint, fix) {
			t.Errorf("doctor at %s: %+v", host, got)
		}
	}
}

func TestCompletionOffersOnlyWordsThatAShellLeavesAlone(t *testing.T) {
	server := canned(t, []proto.Command{{ID: "web", Text: "serve\n:1"}, {ID: "w$(reboot)"}, {ID: "other"}})
	if got := invoke(server.url, "__complete", "kill", "box", "w"); got.stdout != "web\tserve\\n:1\n:4\n" {
		t.Errorf("%+v", got)
	}
}
