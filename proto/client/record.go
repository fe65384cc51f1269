package client

import (
	"context"
	"io"
	"iter"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Events returns the sandbox's timeline.
func (s *Sandbox) Events(ctx context.Context, q proto.TimelineQuery) ([]proto.Event, error) {
	q.Follow = false
	return list[proto.Event](ctx, s.base, request{route: proto.RouteEvents, query: q})
}

// FollowEvents yields the timeline, and then each new event until ctx ends.
func (s *Sandbox) FollowEvents(ctx context.Context, q proto.TimelineQuery) iter.Seq2[proto.Event, error] {
	q.Follow = true
	return lines[proto.Event](ctx, s.base, request{route: proto.RouteEvents, query: q})
}

// History returns the calls made on the sandbox.
func (s *Sandbox) History(ctx context.Context, q proto.TimelineQuery) ([]proto.Call, error) {
	return list[proto.Call](ctx, s.base, request{route: proto.RouteHistory, query: q})
}

// ExportHistory returns the history in the form that [Client.Replay] reads. The caller must close it.
func (s *Sandbox) ExportHistory(ctx context.Context, q proto.TimelineQuery) (io.ReadCloser, error) {
	return s.base.open(ctx, request{route: proto.RouteExport, query: q})
}

// Replay runs the sandbox's history in a fresh sandbox.
func (s *Sandbox) Replay(ctx context.Context, q proto.ReplayQuery) (*proto.Replay, error) {
	return one[proto.Replay](ctx, s.base, request{route: proto.RouteReplay, query: q})
}

// Diagnose says what happened to the sandbox, and why.
func (s *Sandbox) Diagnose(ctx context.Context, q proto.DiagnoseQuery) (*proto.Diagnosis, error) {
	return one[proto.Diagnosis](ctx, s.base, request{route: proto.RouteDiagnose, query: q})
}

// Samples returns the sandbox's use over time.
func (s *Sandbox) Samples(ctx context.Context, q proto.TimelineQuery) ([]proto.Sample, error) {
	return list[proto.Sample](ctx, s.base, request{route: proto.RouteSamples, query: q})
}

// Logs lists the logs that the supervisor keeps of the sandbox.
func (s *Sandbox) Logs(ctx context.Context) ([]proto.LogInfo, error) {
	return list[proto.LogInfo](ctx, s.base, request{route: proto.RouteLogs})
}

// SearchLogs searches the sandbox's logs.
func (s *Sandbox) SearchLogs(ctx context.Context, q proto.LogQuery) iter.Seq2[proto.LogMatch, error] {
	return lines[proto.LogMatch](ctx, s.base, request{route: proto.RouteSearchLogs, query: q})
}

// DownloadLog returns one whole log, which the caller must close.
func (s *Sandbox) DownloadLog(ctx context.Context, name proto.LogName) (io.ReadCloser, error) {
	return s.base.open(ctx, request{route: proto.RouteDownloadLog, param: string(name)})
}
