package api

import (
	"net/http"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/replay"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// maxReplays bounds the replays under way, each of which holds its history in memory.
const maxReplays = 4

func listHistory(x *exchange, q proto.TimelineQuery) error {
	rows, err := x.box.History(x.ctx, q)
	if err != nil {
		return err
	}
	return replyArray(x, rows)
}

func exportHistory(x *exchange, q proto.TimelineQuery) error {
	header, rows, err := replay.ExportOf(x.ctx, x.box, q)
	if err != nil {
		return err
	}
	x.begin(http.StatusOK, proto.MediaLines)
	if err := newEncoder(x.w).Encode(header); err != nil {
		return err
	}
	return replyLines(x, rows, false)
}

func historyOfSandbox(x *exchange) (*replay.Export, error) { return replay.Load(x.ctx, x.box) }

func (s *Server) replay(load func(*exchange) (*replay.Export, error)) handler {
	return withQuery(func(x *exchange, q proto.ReplayQuery) error {
		select {
		case s.replays <- struct{}{}:
			defer func() { <-s.replays }()
		default:
			return proto.CodeBusy.Errorf("cannot start a replay while %d are under way", maxReplays).WithHint("try again when one has ended")
		}
		export, err := load(x)
		if err != nil {
			return err
		}
		return x.answer(replay.Run(x.ctx, s.Calls.For(calls.Caller{Name: "replay for " + x.client.Name}), export, q))
	})
}
