package api

import (
	"io"
	"iter"
	"net/http"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/replay"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

// maxReplays bounds the replays under way, each of which holds its history in memory.
const maxReplays = 4

var callKinds = []proto.CallKind{
	proto.CallLifecycle, proto.CallExec, proto.CallCommand, proto.CallSession, proto.CallFile, proto.CallPort, proto.CallInspect,
}

func (s *Server) historyRoutes() map[proto.Route]handler {
	return map[proto.Route]handler{
		proto.RouteHistory:      s.listHistory,
		proto.RouteExport:       s.exportHistory,
		proto.RouteReplay:       s.replaySandbox,
		proto.RouteReplayExport: s.replayExport,
	}
}

// historyQuery reads a query about history, and returns the sandbox's settings with nothing masked.
func (s *Server) historyQuery(x *exchange) (q proto.TimelineQuery, spec proto.Spec, err error) {
	if q, err = timelineQueryOf(x); err != nil {
		return q, spec, err
	}
	for _, kind := range q.Kinds {
		if !slices.Contains(callKinds, proto.CallKind(kind)) {
			return q, spec, proto.CodeInvalidRequest.Errorf("there is no kind of call %.40q", kind).WithHint("use one of %v", callKinds)
		}
	}
	if q.Follow {
		return q, spec, proto.CodeInvalidRequest.Errorf("cannot follow a history").WithHint("ask again with after=SEQ, or follow the sandbox's events")
	}
	if q.WithSecrets {
		if err := x.caller.needFullAccess("show environment values"); err != nil {
			return q, spec, err
		}
	}
	spec, err = s.Sandboxes.Spec(x.box.ID)
	return q, spec, err
}

func masked(calls iter.Seq2[proto.Call, error], env map[string]string) iter.Seq2[proto.Call, error] {
	return func(yield func(proto.Call, error) bool) {
		mask := history.NewMask(env)
		for call, err := range calls {
			if !yield(mask.Apply(call), err) {
				return
			}
		}
	}
}

func (s *Server) listHistory(x *exchange) error {
	q, spec, err := s.historyQuery(x)
	if err != nil {
		return err
	}
	calls := s.History.Calls(x.ctx(), x.box.ID, q)
	if !q.WithSecrets {
		calls = masked(calls, spec.Env)
	}
	return replyArray(x, calls)
}

func (s *Server) exportHistory(x *exchange) error {
	q, spec, err := s.historyQuery(x)
	if err != nil {
		return err
	}
	calls := s.History.CallsWithUploads(x.ctx(), x.box.ID, q)
	if !q.WithSecrets {
		calls, spec.Env = masked(calls, spec.Env), history.MaskEnv(spec.Env)
	}
	events, err := s.Recorder.Events(x.ctx(), x.box.ID, proto.TimelineQuery{Since: q.Since, Kinds: []string{"sandbox"}})
	if err != nil {
		return err
	}
	header := proto.ExportHeader{Version: proto.ExportVersion, ExportedAt: time.Now(), Spec: spec, Interruptions: replay.Interruptions(events)}
	x.begin(http.StatusOK, proto.MediaLines)
	if err := newEncoder(x.w).Encode(header); err != nil {
		return err
	}
	return replyLines(x, calls, false)
}

func (s *Server) replaySandbox(x *exchange) error {
	return s.replay(x, func(c *client.Client) (io.ReadCloser, error) {
		return c.Sandbox(x.box.ID).ExportHistory(x.ctx(), proto.TimelineQuery{WithSecrets: true})
	})
}

func (s *Server) replayExport(x *exchange) error {
	return s.replay(x, func(*client.Client) (io.ReadCloser, error) { return x.r.Body, nil })
}

func (s *Server) replay(x *exchange, open func(*client.Client) (io.ReadCloser, error)) error {
	q, err := queryOf[proto.ReplayQuery](x)
	if err != nil {
		return err
	}
	select {
	case s.replays <- struct{}{}:
		defer func() { <-s.replays }()
	default:
		return proto.CodeBusy.Errorf("cannot start a replay while %d are under way", maxReplays).WithHint("try again when one has ended")
	}
	c := s.connectAs(x.ctx(), caller{name: "replay for " + x.caller.name})
	source, err := open(c)
	if err != nil {
		return err
	}
	defer source.Close()
	export, err := replay.Read(source)
	if err != nil {
		return err
	}
	report, err := replay.Run(x.ctx(), c, export, q)
	return x.answer(http.StatusOK, report, err)
}
