package proto

import (
	"net/url"
	"slices"
	"strings"
)

// A RouteName is a route's stable name: its operationId in openapi.yaml, and its
// name in history.
type RouteName string

// A Scope says who serves a route, and where.
type Scope int

// Scopes.
const (
	// ScopeAgent routes are under /v1 on an agent and /v1/sandboxes/{sandbox} on a supervisor.
	ScopeAgent Scope = iota
	// ScopeSandbox routes are under /v1/sandboxes/{sandbox}, on a supervisor only.
	ScopeSandbox
	// ScopeSupervisor routes are under /v1, on a supervisor only.
	ScopeSupervisor
)

// A Route is one entry of the native API.
type Route struct {
	Name   RouteName
	Scope  Scope
	Method string
	// Path follows the scope's prefix. It has at most one {parameter}.
	Path string
	// Kind is how history files a call. Routes that read the record have none, and are not recorded.
	Kind CallKind
	// ReadOnly routes change nothing, and a read-only token may call them.
	ReadOnly bool
}

// Fill returns the route's path with value as its parameter.
func (r Route) Fill(value string) string {
	before, rest, found := strings.Cut(r.Path, "{")
	if !found {
		return r.Path
	}
	_, after, _ := strings.Cut(rest, "}")
	return before + url.PathEscape(value) + after
}

// Routes of an agent.
var (
	RouteHealth    = route("health", ScopeAgent, "GET /health", CallInspect, reads)
	RouteResources = route("resources", ScopeAgent, "GET /resources", CallInspect, reads)
	RouteProcesses = route("list_processes", ScopeAgent, "GET /processes", CallInspect, reads)
	RouteJournal   = route("read_journal", ScopeAgent, "GET /journal", "", reads)

	RouteExec       = route("exec", ScopeAgent, "POST /exec", CallExec, changes)
	RouteExecStream = route("exec_stream", ScopeAgent, "GET /exec/stream", CallExec, changes)
	RouteDetach     = route("start_command", ScopeAgent, "POST /commands", CallExec, changes)
	RouteCommands   = route("list_commands", ScopeAgent, "GET /commands", CallInspect, reads)
	RouteCommand    = route("get_command", ScopeAgent, "GET /commands/{id}", CallInspect, reads)
	RouteAttach     = route("attach_command", ScopeAgent, "GET /commands/{id}/attach", CallCommand, changes)
	RouteExpect     = route("expect_output", ScopeAgent, "POST /commands/{id}/expect", CallCommand, reads)
	RouteInput      = route("send_input", ScopeAgent, "POST /commands/{id}/stdin", CallCommand, changes)
	RouteSignal     = route("signal_command", ScopeAgent, "POST /commands/{id}/signal", CallCommand, changes)
	RouteResize     = route("resize_terminal", ScopeAgent, "POST /commands/{id}/resize", CallCommand, changes)
	RouteKill       = route("kill_command", ScopeAgent, "POST /commands/{id}/kill", CallCommand, changes)

	RouteCreateSession    = route("create_session", ScopeAgent, "POST /sessions", CallSession, changes)
	RouteSessions         = route("list_sessions", ScopeAgent, "GET /sessions", CallInspect, reads)
	RouteInterruptSession = route("interrupt_session", ScopeAgent, "POST /sessions/{session}/interrupt", CallSession, changes)
	RouteCloseSession     = route("close_session", ScopeAgent, "DELETE /sessions/{session}", CallSession, changes)

	RouteReadFile   = route("read_file", ScopeAgent, "GET /files/content", CallFile, reads)
	RouteWriteFile  = route("write_file", ScopeAgent, "PUT /files/content", CallFile, changes)
	RouteStatFile   = route("stat_file", ScopeAgent, "GET /files/stat", CallFile, reads)
	RouteListFiles  = route("list_files", ScopeAgent, "GET /files", CallFile, reads)
	RouteRemoveFile = route("remove_file", ScopeAgent, "DELETE /files", CallFile, changes)
	RouteDownload   = route("download_archive", ScopeAgent, "GET /files/archive", CallFile, reads)
	RouteUpload     = route("upload_archive", ScopeAgent, "PUT /files/archive", CallFile, changes)

	RouteMakeDirectory = route("make_directory", ScopeAgent, "POST /files/directory", CallFile, changes)
	RouteMoveFile      = route("move_file", ScopeAgent, "POST /files/move", CallFile, changes)
	RouteSetAttributes = route("set_attributes", ScopeAgent, "POST /files/attributes", CallFile, changes)

	RoutePort = route("forward_port", ScopeAgent, "GET /ports/{port}", CallPort, changes)
)

// Routes of a supervisor about one sandbox.
var (
	RouteSandbox = route("get_sandbox", ScopeSandbox, "GET ", "", reads)
	RouteDelete  = route("delete_sandbox", ScopeSandbox, "DELETE ", CallLifecycle, changes)
	RouteStart   = route("start_sandbox", ScopeSandbox, "POST /start", CallLifecycle, changes)
	RouteStop    = route("stop_sandbox", ScopeSandbox, "POST /stop", CallLifecycle, changes)
	RoutePause   = route("pause_sandbox", ScopeSandbox, "POST /pause", CallLifecycle, changes)
	RouteRebuild = route("rebuild_sandbox", ScopeSandbox, "POST /rebuild", CallLifecycle, changes)
	RouteUpdate  = route("update_sandbox", ScopeSandbox, "POST /update", CallLifecycle, changes)
	RouteExtend  = route("extend_sandbox", ScopeSandbox, "POST /extend", CallLifecycle, changes)
	RouteCommit  = route("commit_sandbox", ScopeSandbox, "POST /commit", CallLifecycle, changes)
	RouteBackup  = route("backup_workspace", ScopeSandbox, "GET /workspace", CallLifecycle, reads)
	RouteRestore = route("restore_workspace", ScopeSandbox, "PUT /workspace", CallLifecycle, changes)
	RouteUnsaved = route("find_unsaved", ScopeSandbox, "GET /workspace/unsaved", "", reads)

	RouteSetNetwork = route("set_network", ScopeSandbox, "PUT /network", CallLifecycle, changes)
	RouteNetworkLog = route("network_log", ScopeSandbox, "GET /network/log", "", reads)

	RouteEvents      = route("list_events", ScopeSandbox, "GET /events", "", reads)
	RouteHistory     = route("list_history", ScopeSandbox, "GET /history", "", reads)
	RouteExport      = route("export_history", ScopeSandbox, "GET /history/export", "", reads)
	RouteReplay      = route("replay_sandbox", ScopeSandbox, "POST /replay", "", changes)
	RouteDiagnose    = route("diagnose", ScopeSandbox, "GET /diagnosis", "", reads)
	RouteSamples     = route("list_samples", ScopeSandbox, "GET /samples", "", reads)
	RouteLogs        = route("list_logs", ScopeSandbox, "GET /logs", "", reads)
	RouteSearchLogs  = route("search_logs", ScopeSandbox, "GET /logs/search", "", reads)
	RouteDownloadLog = route("download_log", ScopeSandbox, "GET /logs/{log}/content", "", reads)
)

// Routes of a supervisor as a whole.
var (
	RouteSupervisorHealth = route("supervisor_health", ScopeSupervisor, "GET /health", "", reads)
	RouteDoctor           = route("doctor", ScopeSupervisor, "GET /doctor", "", reads)
	RouteCreate           = route("create_sandbox", ScopeSupervisor, "POST /sandboxes", CallLifecycle, changes)
	RouteSandboxes        = route("list_sandboxes", ScopeSupervisor, "GET /sandboxes", "", reads)
	RouteOperation        = route("get_operation", ScopeSupervisor, "GET /operations/{id}", "", reads)
	RouteTop              = route("top", ScopeSupervisor, "GET /top", "", reads)
	RouteSearchAllLogs    = route("search_all_logs", ScopeSupervisor, "GET /logs/search", "", reads)
	RouteReplayExport     = route("replay_export", ScopeSupervisor, "POST /replay", "", changes)
)

// Routes of a supervisor about snapshots.
var (
	RouteCreateSnapshot = route("create_snapshot", ScopeSandbox, "POST /snapshots", CallLifecycle, changes)
	RouteFork           = route("fork_sandbox", ScopeSandbox, "POST /fork", CallLifecycle, changes)
	RouteReset          = route("reset_sandbox", ScopeSandbox, "POST /reset", CallLifecycle, changes)
	RouteSnapshots      = route("list_snapshots", ScopeSupervisor, "GET /snapshots", "", reads)
	RouteSnapshot       = route("get_snapshot", ScopeSupervisor, "GET /snapshots/{snapshot}", "", reads)
	RouteDeleteSnapshot = route("delete_snapshot", ScopeSupervisor, "DELETE /snapshots/{snapshot}", "", changes)
)

// Routes lists every route of the native API.
func Routes() []Route { return slices.Clone(routes) }

var routes []Route

const (
	reads   = true
	changes = false
)

func route(name RouteName, scope Scope, pattern string, kind CallKind, readOnly bool) Route {
	method, path, _ := strings.Cut(pattern, " ")
	r := Route{Name: name, Scope: scope, Method: method, Path: path, Kind: kind, ReadOnly: readOnly}
	routes = append(routes, r)
	return r
}
