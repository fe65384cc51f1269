package rockapi

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/internal/dialect"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/jsonbody"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// These tests cover the translation and the failures that are hard to cause. The
// routes run on real sandboxes in package e2e.

type reply struct {
	HTTP    int
	Status  verdict
	Message string
	Error   string
	Detail  string
	Result  json.RawMessage
}

func (r reply) code() code {
	var result struct{ Code code }
	_ = json.Unmarshal(r.Result, &result)
	return result.Code
}

// A fixedClient gives one list of sandboxes, or one failure to every call.
type fixedClient struct {
	Client
	boxes   []proto.Sandbox
	failure error
}

func (fixedClient) May(proto.Route) error { return nil }

func (c fixedClient) Sandboxes(context.Context, proto.SandboxQuery) ([]proto.Sandbox, error) {
	return c.boxes, c.failure
}

func (c fixedClient) Create(context.Context, proto.Spec, proto.OperationQuery) (*proto.Operation, error) {
	return nil, c.failure
}

func (c fixedClient) Sandbox(ref string) Sandbox {
	// The public client has the same methods for the calls to an agent, and fails each with its dialer's error.
	agent, _ := client.NewAgent("tcp://127.0.0.1:1", client.WithDialer(func(context.Context) (net.Conn, error) { return nil, c.failure }))
	return failingSandbox{Agent: agent, name: ref, failure: c.failure}
}

type failingSandbox struct {
	*client.Agent
	unreached
	name    string
	failure error
}

type unreached struct{ Sandbox }

func (s failingSandbox) Name() string { return s.name }

func (s failingSandbox) Status(context.Context) (*proto.Sandbox, error) { return nil, s.failure }

func (s failingSandbox) DialPort(context.Context, uint16) (*calls.Tunnel, error) {
	return nil, s.failure
}

// over serves ROCK's API on a client that gives one answer, which may be a failure, to everything.
func over(t *testing.T, answer any) func(route, body string) reply {
	t.Helper()
	var native fixedClient
	native.boxes, _ = answer.([]proto.Sandbox)
	native.failure, _ = answer.(error)
	s := newServer(jsonbody.NewBudget())
	return func(route, body string) reply {
		method, path, _ := strings.Cut(route, " ")
		w := httptest.NewRecorder()
		s.serve(w, httptest.NewRequestWithContext(t.Context(), method, Prefix+path, strings.NewReader(body)), native)
		got := reply{HTTP: w.Code}
		if err := json.Unmarshal(w.Body.Bytes(), &got); err != nil || w.Header().Get("Content-Type") != "application/json" {
			t.Fatalf("%s: %d %q", route, w.Code, w.Body)
		}
		return got
	}
}

func TestStartBodyMakesTheSpec(t *testing.T) {
	for body, want := range map[string]proto.Spec{
		`{"image": "i", "sandbox_id": "a", "disk": null, "unheard_of": 1}`: {
			Limits: proto.Limits{Memory: 8 << 30, CPUs: 2, Disk: 50 << 30}, Pull: proto.PullMissing,
			IdleTimeout: 360 * 60_000, OnExpiry: proto.ExpiryDelete,
		},
		`{"image": "i", "sandbox_id": "a", "memory": "512m", "cpus": "1", "limit_cpus": 4, "disk": "1G", "pull": "never",
		  "auto_clear_time_minutes": 5, "auto_delete_seconds": 60, "num_gpus": null, "use_kata_runtime": "false"}`: {
			Limits: proto.Limits{Memory: 512 << 20, CPUs: 4, Disk: 1 << 30}, Pull: proto.PullNever,
			IdleTimeout: 5 * 60_000, OnExpiry: proto.ExpiryStop, DeleteAfter: 60_000,
		},
	} {
		want.Name, want.Image, want.Labels = "a", "i", map[string]string{labelUser: "ada"}
		parsed, _ := dialect.ParseBody([]byte(body))
		got, err := specOf(parsed, http.Header{"X-User-Id": {"ada"}, "X-Key": {"secret"}})
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", body, err, diff)
		}
	}
	parsed, _ := dialect.ParseBody([]byte(`{"image": "i"}`))
	if spec, _ := specOf(parsed, nil); !regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(spec.Name) {
		t.Errorf("made up the id %q", spec.Name)
	}
}

func TestEveryStateFitsTheClosedSet(t *testing.T) {
	type seen struct {
		State     state
		Alive     bool
		Pull, Run phaseStatus
	}
	for _, c := range []struct {
		state  proto.State
		reason proto.ReasonCode
		health proto.Health
		want   seen
	}{
		{proto.StatePending, proto.ReasonQueued, "", seen{statePending, false, phaseWaiting, phaseWaiting}},
		{proto.StatePending, proto.ReasonPulling, "", seen{statePending, false, phaseRunning, phaseWaiting}},
		{proto.StatePending, proto.ReasonStarting, "", seen{statePending, false, phaseSuccess, phaseRunning}},
		{proto.StateFailed, proto.ReasonPullFailed, "", seen{statePending, false, phaseFailed, phaseWaiting}},
		{proto.StateFailed, proto.ReasonStartFailed, "", seen{statePending, false, phaseSuccess, phaseFailed}},
		{proto.StateDeleted, proto.ReasonPullFailed, "", seen{statePending, false, phaseFailed, phaseWaiting}},
		{proto.StateDeleting, proto.ReasonStartFailed, "", seen{statePending, false, phaseSuccess, phaseFailed}},
		{proto.StateCrashed, proto.ReasonOOM, "", seen{statePending, false, phaseSuccess, phaseRunning}},
		{proto.StateUnknown, proto.ReasonEngineUnreachable, "", seen{statePending, false, phaseSuccess, phaseRunning}},
		{proto.StateRunning, "", proto.Degraded, seen{stateRunning, true, phaseSuccess, phaseSuccess}},
		{proto.StateRunning, "", proto.Unresponsive, seen{stateRunning, false, phaseSuccess, phaseSuccess}},
		{proto.StatePaused, "", "", seen{stateStopped, false, phaseSuccess, phaseSuccess}},
		{proto.StateStopping, "", "", seen{stateStopped, false, phaseSuccess, phaseSuccess}},
		{proto.StateStopped, "", "", seen{stateStopped, false, phaseSuccess, phaseSuccess}},
		{proto.StateQuarantined, "", "", seen{stateStopped, false, phaseSuccess, phaseFailed}},
		{proto.StateMissing, "", "", seen{stateStopped, false, phaseSuccess, phaseFailed}},
		{proto.StateDeleting, "", "", seen{stateDeleted, false, phaseSuccess, phaseSuccess}},
		{proto.StateDeleted, "", "", seen{stateDeleted, false, phaseSuccess, phaseSuccess}},
	} {
		s := new(server).statusOf(&proto.Sandbox{State: c.state, Health: c.health, StateReason: &proto.Reason{Code: c.reason}})
		if got := (seen{s.State, s.IsAlive, s.Phases.Pull.Status, s.Phases.Run.Status}); got != c.want {
			t.Errorf("%s, %s, %s: got %+v, want %+v", c.state, c.reason, c.health, got, c.want)
		}
	}
}

func TestBadInputIsNamedByItsField(t *testing.T) {
	call := over(t, proto.CodeInternal.Errorf("no native call is expected"))
	for _, c := range [][3]string{
		{"POST /start_async", `{}`, "body.image: Field required"},
		{"POST /start", `{"image": "i", "memory": "lots"}`, "body.memory: "},
		{"POST /start", `{"image": "i", "pull": "often"}`, "body.pull: "},
		{"POST /start", `{"image": "i", "auto_delete_seconds": -1}`, "body.auto_delete_seconds: "},
		{"POST /stop", `{"sandbox_id": " "}`, "body.sandbox_id: "},
		{"POST /delete", `[`, "body: "},
		{"POST /execute", `{"sandbox_id": "a"}`, "body.command: Field required"},
		{"POST /run_in_session", `{"sandbox_id": "a", "command": "x", "check": "no"}`, "body.check: "},
		{"POST /read_file", `{"sandbox_id": "a"}`, "body.path: "},
		{"POST /upload", `{}`, "body: "},
		{"POST /sandboxes/batch", `{"sandbox_ids": "a"}`, "body.sandbox_ids: "},
		{"GET /get_status", "", "query.sandbox_id: "},
		{"GET /get_status?sandbox_id=a&include_all_states=perhaps", "", "query.include_all_states: "},
		{"GET /sandboxes?page=0", "", "query.page: "},
		{"GET /sandboxes?page_size=2001", "", "query.page_size: "},
	} {
		got := call(c[0], c[1])
		if got.HTTP != 200 || got.Status != failed || got.Message != "invalid parameter" || !strings.HasPrefix(got.Error, c[2]) || string(got.Result) != "null" {
			t.Errorf("%s %s: %+v", c[0], c[1], got)
		}
	}
}

func TestWhatWeLackIsRefusedClearly(t *testing.T) {
	call := over(t, proto.CodeInternal.Errorf("no native call is expected"))
	for _, c := range [][3]string{
		{"POST /start_async", `{"image": "i", "num_gpus": 1}`, "GPU"},
		{"POST /start_async", `{"image": "i", "accelerator_type": "A10"}`, "GPU"},
		{"POST /start_async", `{"image": "i", "use_kata_runtime": true}`, "Kata"},
		{"POST /start_async", `{"image": "i", "image_os": "windows"}`, "only Linux"},
		{"POST /start_async", `{"image": "i", "auto_archive_seconds": 60}`, "bulkhead backup"},
		{"POST /start_async", `{"image": "i", "cpus": 17}`, "16 CPUs"},
		{"POST /start_async", `{"image": "i", "memory": "65g"}`, "64 GiB"},
		{"POST /start_async", `{"image": "i", "disk": "257g"}`, "256 GiB"},
		{"POST /sandboxes/a/archive", `{}`, "bulkhead backup"},
		{"POST /commit", `{}`, "bulkhead commit"},
		{"GET /commit/a", "", "bulkhead commit"},
	} {
		if got := call(c[0], c[1]); got.HTTP != 200 || got.Status != failed || got.code() != codeBadRequest || !strings.Contains(got.Error, c[2]) {
			t.Errorf("%s %s: %+v", c[0], c[1], got)
		}
	}
	for route, want := range map[string]int{
		"PUT /sandboxes/a/proxy/port/8000/x": 501, "GET /sandboxes/a/proxy": 501, "GET /sandboxes/a/vnc/": 501, "GET /nothing": 404, "GET /execute": 405,
	} {
		if got := call(route, ""); got.HTTP != want || got.Detail == "" || got.Status != "" {
			t.Errorf("%s: %+v, want %d with a detail and no envelope", route, got, want)
		}
	}
	if got := call("GET /get_token?account=primary", ""); got.Status != succeeded || string(got.Result) != "null" {
		t.Errorf("get_token: %+v", got)
	}
}

func TestNativeFailuresKeepTheirCause(t *testing.T) {
	const body = `{"sandbox_id": "a", "sandbox_ids": ["a"], "image": "i", "command": "x", "path": "p", "content": ""}`
	for _, c := range []struct {
		native proto.Code
		route  string
		http   int
		code   code
		text   string
	}{
		{proto.CodeSandboxExists, "POST /start_async", 200, codeBadRequest, "cause (step)"},
		{proto.CodeEngineUnreachable, "POST /start", 200, codeInternal, "cause (step)"},
		{proto.CodeBusy, "POST /start_async", 200, codeInternal, "cause (step)"},
		{proto.CodeStoreUnavailable, "POST /stop", 200, codeInternal, "cause (step)"},
		{proto.CodeStoreUnavailable, "POST /delete", 200, codeInternal, "cause (step)"},
		{proto.CodeStoreUnavailable, "POST /sandboxes/batch", 200, codeInternal, "cause (step)"},
		{proto.CodeSandboxNotFound, "POST /restart", 200, codeBadRequest, "sandbox a not found"},
		{proto.CodeSandboxNotFound, "GET /get_status?sandbox_id=a", 200, codeBadRequest, "sandbox a not found"},
		{proto.CodeSandboxNotFound, "GET /is_alive?sandbox_id=a", 200, 0, "sandbox a not started"},
		{proto.CodeSandboxNotFound, "POST /execute", 200, 0, "sandbox a not started"},
		{proto.CodeSandboxNotFound, "POST /read_file", 404, 0, "sandbox a not started"},
		{proto.CodeSandboxPaused, "POST /run_in_session", 200, 0, "sandbox a not started: cause (step)"},
		{proto.CodeDiskFull, "POST /write_file", 200, 0, "[Errno 28]"},
		{proto.CodePIDLimit, "POST /create_session", 200, 0, "cause (step)"},
		{proto.CodeForbidden, "POST /start_async", 403, 0, "cause (step)"},
		{proto.CodeForbidden, "POST /execute", 403, 0, "cause (step)"},
		{proto.CodeForbidden, "GET /sandboxes/a/portforward?port=8000", 403, 0, "cause (step)"},
	} {
		got := over(t, c.native.Errorf("cause").WithHint("step"))(c.route, body)
		if got.HTTP != c.http || got.Status != failed || got.code() != c.code || !strings.HasPrefix(got.Error, c.text) {
			t.Errorf("%s on %s: %+v", c.route, c.native, got)
		}
	}
}

func TestListPagesAndFilters(t *testing.T) {
	box := func(name string, state proto.State, user string) proto.Sandbox {
		return proto.Sandbox{State: state, Spec: proto.Spec{Name: name, Labels: map[string]string{labelUser: user}}}
	}
	call := over(t, []proto.Sandbox{
		box("a", proto.StateRunning, "ada"), box("b", proto.StateStopped, "ada"), box("c", proto.StatePending, "ada"), box("d", proto.StateRunning, "bo"),
	})
	type want struct {
		ids   string
		total int
		more  bool
	}
	for query, expected := range map[string]want{
		"":                          {"acd", 3, false},
		"page_size=2":               {"ac", 3, true},
		"page_size=2&page=2":        {"d", 3, false},
		"page=9":                    {"", 3, false},
		"user_id=ada":               {"ac", 2, false},
		"user_id=ada&is_alive=True": {"a", 1, false},
		"colour=red":                {"", 0, false},
	} {
		var result page
		if err := json.Unmarshal(call("GET /sandboxes?"+query, "").Result, &result); err != nil || result.Items == nil {
			t.Fatalf("%s: %v, %+v", query, err, result)
		}
		var ids strings.Builder
		for _, item := range result.Items {
			ids.WriteString(item.SandboxID)
		}
		if got := (want{ids.String(), result.Total, result.HasMore}); got != expected {
			t.Errorf("%s: got %+v, want %+v", query, got, expected)
		}
	}
}
