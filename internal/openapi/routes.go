package openapi

import (
	"net/http"
	"reflect"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A description is what proto.Route leaves unsaid.
type description struct {
	summary     string
	query       reflect.Type
	body, reply []form
	// status is that of success. Zero means 200.
	status int
}

// A form is a body's media type, and the type of its JSON value or of each of its lines.
type form struct {
	media string
	value reflect.Type
}

func asJSON[T any]() []form       { return []form{{"application/json", reflect.TypeFor[T]()}} }
func asLines[T any]() []form      { return []form{{proto.MediaLines, reflect.TypeFor[T]()}} }
func asBytes(media string) []form { return []form{{media: media}} }

func descriptions() map[proto.Route]description {
	var (
		file      = reflect.TypeFor[proto.FileQuery]()
		timeline  = reflect.TypeFor[proto.TimelineQuery]()
		search    = reflect.TypeFor[proto.LogQuery]()
		replay    = reflect.TypeFor[proto.ReplayQuery]()
		command   = asJSON[proto.Command]()
		exec      = asJSON[proto.ExecRequest]()
		tar       = asBytes(proto.MediaTar)
		export    = slices.Concat(asLines[proto.ExportHeader](), asLines[proto.Call]())
		operation = func(summary string, body []form) description {
			return description{summary: summary, query: reflect.TypeFor[proto.OperationQuery](), body: body, reply: asJSON[proto.Operation]()}
		}
	)
	const frames = " A binary message is a byte (0 stdin, 1 stdout, 2 stderr) and up to 256 KiB of data; a text message is a Control. The server sends started, then data and gaps, and last a result or an error."
	return map[proto.Route]description{
		proto.RouteHealth:    {summary: "Probe the agent. An agent serves this at /v1/health.", reply: asJSON[proto.AgentHealth]()},
		proto.RouteResources: {summary: "Read memory, PID, CPU and disk figures.", reply: asJSON[proto.Resources]()},
		proto.RouteProcesses: {summary: "List processes, each with the command that it belongs to.", reply: asJSON[[]proto.Process]()},
		proto.RouteJournal:   {summary: "Read the agent's log records from a position.", query: reflect.TypeFor[proto.JournalQuery](), reply: asLines[proto.LogRecord]()},

		proto.RouteExec:       {summary: "Run a command and return its result, with the output capped.", body: exec, reply: asJSON[proto.Result]()},
		proto.RouteExecStream: {summary: "Run a command over a WebSocket, with all its output. Open with a Control of type start." + frames, status: http.StatusSwitchingProtocols, reply: asJSON[proto.Control]()},
		proto.RouteDetach:     {summary: "Start a command in the background.", body: exec, status: http.StatusAccepted, reply: command},
		proto.RouteCommands:   {summary: "List commands that run or ended recently.", query: reflect.TypeFor[proto.CommandFilter](), reply: asJSON[[]proto.Command]()},
		proto.RouteCommand:    {summary: "Get a command, or wait for its end.", query: reflect.TypeFor[proto.CommandQuery](), reply: command},
		proto.RouteAttach:     {summary: "Follow a command's output from byte offsets, over a WebSocket." + frames, query: reflect.TypeFor[proto.AttachQuery](), status: http.StatusSwitchingProtocols, reply: asJSON[proto.Control]()},
		proto.RouteExpect:     {summary: "Read a command's output until a pattern matches.", body: asJSON[proto.ExpectRequest](), reply: asJSON[proto.ExpectReply]()},
		proto.RouteInput:      {summary: "Write to a command's stdin.", body: asJSON[proto.InputRequest](), status: http.StatusNoContent},
		proto.RouteSignal:     {summary: "Signal a command's process group.", body: asJSON[proto.SignalRequest](), reply: command},
		proto.RouteResize:     {summary: "Set the size of a command's terminal.", body: asJSON[proto.WindowSize](), status: http.StatusNoContent},
		proto.RouteKill:       {summary: "End a command and all its descendants.", body: asJSON[proto.KillRequest](), reply: command},

		proto.RouteCreateSession:    {summary: "Start a named, live shell.", body: asJSON[proto.SessionRequest](), status: http.StatusCreated, reply: asJSON[proto.Session]()},
		proto.RouteSessions:         {summary: "List sessions.", reply: asJSON[[]proto.Session]()},
		proto.RouteInterruptSession: {summary: "End the command that a session runs, and keep the shell.", reply: asJSON[proto.Session]()},
		proto.RouteCloseSession:     {summary: "End a session.", status: http.StatusNoContent},

		proto.RouteReadFile:   {summary: "Read a file.", query: file, reply: asBytes(proto.MediaBytes)},
		proto.RouteWriteFile:  {summary: "Write a file, as a redirection by that user would, once all of it has arrived.", query: file, body: asBytes(proto.MediaBytes), reply: asJSON[proto.FileInfo]()},
		proto.RouteStatFile:   {summary: "Describe a file.", query: file, reply: asJSON[proto.FileInfo]()},
		proto.RouteListFiles:  {summary: "List a directory.", query: file, reply: asJSON[[]proto.FileInfo]()},
		proto.RouteRemoveFile: {summary: "Remove a file or a directory.", query: file, status: http.StatusNoContent},
		proto.RouteDownload:   {summary: "Download a tar archive whose top entry is the path's base name.", query: file, reply: tar},
		proto.RouteUpload:     {summary: "Unpack a tar archive into a directory.", query: file, body: tar, status: http.StatusNoContent},
		proto.RoutePort:       {summary: "Connect to a port on the sandbox's loopback, over a WebSocket of binary messages. An empty message closes one direction.", status: http.StatusSwitchingProtocols},

		proto.RouteMakeDirectory: {summary: "Make a directory and its parents.", query: file, reply: asJSON[proto.FileInfo]()},
		proto.RouteMoveFile:      {summary: "Give a file or a directory another path, whose parents are made.", query: file, reply: asJSON[proto.FileInfo]()},
		proto.RouteSetAttributes: {summary: "Set and remove a file's extended attributes.", query: file, body: asJSON[proto.AttributesRequest](), reply: asJSON[proto.FileInfo]()},
		proto.RouteCreateWatch:   {summary: "Start to collect the changes in a directory.", query: reflect.TypeFor[proto.WatchQuery](), reply: asJSON[proto.Watch]()},
		proto.RouteReadWatch:     {summary: "Take the events that a watch has collected, or wait for one.", query: reflect.TypeFor[proto.WaitQuery](), reply: asJSON[[]proto.FileEvent]()},
		proto.RouteCloseWatch:    {summary: "End a watch.", status: http.StatusNoContent},

		proto.RouteSandbox:    {summary: "Get a sandbox's status, by name or id.", reply: asJSON[proto.Sandbox]()},
		proto.RouteDelete:     operation("Delete a sandbox and its workspace. Its record stays until retention ends.", nil),
		proto.RouteStart:      operation("Bring a sandbox up by whichever step it needs.", nil),
		proto.RouteStop:       operation("Stop a sandbox and keep its workspace.", nil),
		proto.RoutePause:      operation("Freeze a sandbox until it is started.", nil),
		proto.RouteRebuild:    operation("Replace a sandbox's container and keep its workspace.", asJSON[proto.RebuildRequest]()),
		proto.RouteUpdate:     operation("Change a sandbox's limits or labels in place.", asJSON[proto.UpdateRequest]()),
		proto.RouteExtend:     {summary: "Move a sandbox's deadlines later.", body: asJSON[proto.ExtendRequest](), reply: asJSON[proto.Sandbox]()},
		proto.RouteSetNetwork: {summary: "Replace a sandbox's network rules. The reply comes once they are in force.", body: asJSON[proto.NetworkRequest](), reply: asJSON[proto.Sandbox]()},
		proto.RouteNetworkLog: {summary: "List what a sandbox with network rules has reached and been refused.", reply: asJSON[[]proto.NetworkEntry]()},
		proto.RouteCommit:     {summary: "Make an image of a sandbox.", body: asJSON[proto.CommitRequest](), reply: asJSON[proto.Image]()},
		proto.RouteBackup:     {summary: "Download the workspace. Each X-Bulkhead-Warning header says what the archive leaves out.", reply: tar},
		proto.RouteRestore:    {summary: "Put a backup into the workspace, all of it or none.", query: reflect.TypeFor[proto.RestoreQuery](), body: tar, status: http.StatusNoContent},
		proto.RouteUnsaved:    {summary: "Find the changed files under the directory that commands start in, which a backup or rebuild would leave out.", query: reflect.TypeFor[proto.UnsavedQuery](), reply: asJSON[proto.Unsaved]()},

		proto.RouteCreateSnapshot: {summary: "Save all of a sandbox's files, at one instant, with its settings.", body: asJSON[proto.SnapshotRequest](), reply: asJSON[proto.Snapshot]()},
		proto.RouteFork:           {summary: "Make sandboxes that start with a sandbox's files and settings, all of them or none.", body: asJSON[proto.ForkRequest](), reply: asJSON[[]proto.Sandbox]()},
		proto.RouteReset:          operation("Return a sandbox's files to those of a snapshot. If that fails, it keeps the files that it had.", asJSON[proto.ResetRequest]()),
		proto.RouteSnapshots:      {summary: "List snapshots, oldest first.", reply: asJSON[[]proto.Snapshot]()},
		proto.RouteSnapshot:       {summary: "Get a snapshot, by name or id.", reply: asJSON[proto.Snapshot]()},
		proto.RouteDeleteSnapshot: {summary: "Free a snapshot's name at once, and its files once no sandbox uses them.", reply: asJSON[proto.Snapshot]()},

		proto.RouteEvents:      {summary: "List or follow a sandbox's events.", query: timeline, reply: slices.Concat(asJSON[[]proto.Event](), asLines[proto.Event]())},
		proto.RouteHistory:     {summary: "List the calls made on a sandbox.", query: timeline, reply: asJSON[[]proto.Call]()},
		proto.RouteExport:      {summary: "Export a history for replay: a header, then one call per line.", query: timeline, reply: export},
		proto.RouteReplay:      {summary: "Run a sandbox's history in a fresh sandbox.", query: replay, reply: asJSON[proto.Replay]()},
		proto.RouteDiagnose:    {summary: "Say what happened to a sandbox, and why.", query: reflect.TypeFor[proto.DiagnoseQuery](), reply: asJSON[proto.Diagnosis]()},
		proto.RouteSamples:     {summary: "List a sandbox's use over time.", query: timeline, reply: asJSON[[]proto.Sample]()},
		proto.RouteLogs:        {summary: "List a sandbox's logs.", reply: asJSON[[]proto.LogInfo]()},
		proto.RouteSearchLogs:  {summary: "Search or follow a sandbox's logs.", query: search, reply: asLines[proto.LogMatch]()},
		proto.RouteDownloadLog: {summary: "Download one log.", reply: asLines[proto.LogRecord]()},

		proto.RouteCreatePool: {summary: "Create a pool, which then fills in the background.", body: asJSON[proto.PoolRequest](), reply: asJSON[proto.Pool]()},
		proto.RoutePools:      {summary: "List pools.", reply: asJSON[[]proto.Pool]()},
		proto.RoutePool:       {summary: "Get a pool, by name or id.", reply: asJSON[proto.Pool]()},
		proto.RouteDeletePool: {summary: "Delete a pool and the sandboxes that wait in it. Those that were taken stay.", reply: asJSON[proto.Pool]()},
		proto.RouteTake:       {summary: "Take a running sandbox that no other caller gets. An empty pool creates one.", body: asJSON[proto.TakeRequest](), reply: asJSON[proto.Sandbox]()},

		proto.RouteReport:        {summary: "Say whose fault the failures of many sandboxes were, deleted ones included.", query: reflect.TypeFor[proto.ReportQuery](), reply: asJSON[proto.Report]()},
		proto.RouteReportCSV:     {summary: "Get a report's rows for a spreadsheet. No cell is a formula.", query: reflect.TypeFor[proto.ReportQuery](), reply: asBytes(proto.MediaCSV)},
		proto.RouteReportPage:    {summary: "Get a report as one page that needs no network.", query: reflect.TypeFor[proto.ReportQuery](), reply: asBytes(proto.MediaHTML)},
		proto.RouteDiagnosisPage: {summary: "Get a diagnosis, with charts, as one page that needs no network.", query: reflect.TypeFor[proto.DiagnoseQuery](), reply: asBytes(proto.MediaHTML)},

		proto.RouteSupervisorHealth: {summary: "Probe the supervisor, or an agent.", reply: slices.Concat(asJSON[proto.SupervisorHealth](), asJSON[proto.AgentHealth]())},
		proto.RouteDoctor:           {summary: "Check the supervisor's host.", reply: asJSON[[]proto.Check]()},
		proto.RouteCreate:           operation("Create a sandbox. A request with the name and X-Request-Id of the one that made a sandbox gets that one's operation.", asJSON[proto.Spec]()),
		proto.RouteKeepAlive:        {summary: "Restart the orphan timeout of sandboxes.", body: asJSON[proto.KeepAliveRequest](), status: http.StatusNoContent},
		proto.RouteSandboxes:        {summary: "List sandboxes.", query: reflect.TypeFor[proto.SandboxQuery](), reply: asJSON[[]proto.Sandbox]()},
		proto.RouteOperation:        {summary: "Get an operation, or wait for its end.", query: reflect.TypeFor[proto.WaitQuery](), reply: asJSON[proto.Operation]()},
		proto.RouteTop:              {summary: "Get the latest sample of each running sandbox.", reply: asJSON[[]proto.Sample]()},
		proto.RouteSearchAllLogs:    {summary: "Search or follow the logs of every sandbox.", query: search, reply: asLines[proto.LogMatch]()},
		proto.RouteReplayExport:     {summary: "Run an exported history in a fresh sandbox.", query: replay, body: export, reply: asJSON[proto.Replay]()},
	}
}
