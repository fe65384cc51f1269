package api

import (
	"bufio"
	"net/http"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/logs"
)

func (s *Server) listEvents(x *exchange, q proto.TimelineQuery) error {
	if q.Follow {
		return s.Recorder.FollowEvents(x.ctx, x.box.ID(), q, func(events []proto.Event) error {
			return replyLines(x, func(yield func(proto.Event, error) bool) {
				for i := 0; i < len(events) && yield(events[i], nil); i++ {
					continue
				}
			}, true)
		})
	}
	return x.answer(x.box.Events(x.ctx, q))
}

func (s *Server) diagnose(x *exchange, q proto.DiagnoseQuery) error {
	diagnosis, err := s.Evidence.Diagnose(x.ctx, x.box.ID(), q)
	diagnosis.Warnings = s.Calls.RecordingProblems()
	return x.answer(diagnosis, err)
}

func (s *Server) searchLogs(x *exchange, sandboxID string, q proto.LogQuery) error {
	parsed, err := logs.ParseQuery(q)
	if err != nil {
		return err
	}
	x.begin(http.StatusOK, proto.MediaLines)
	reply := logReply{x, bufio.NewWriterSize(x.w, copyBuffer)}
	if err := s.Recorder.Search(x.ctx, sandboxID, parsed, reply); err != nil {
		return err
	}
	return reply.Flush()
}

// A logReply sends stored lines on as they are, with no decoding.
type logReply struct {
	x     *exchange
	lines *bufio.Writer
}

func (r logReply) Add(hit logs.Hit) error {
	_, err := r.lines.Write(hit.AppendMatch(r.lines.AvailableBuffer()))
	return err
}

func (r logReply) Flush() error {
	if err := r.lines.Flush(); err != nil {
		return err
	}
	return r.x.flush()
}
