package api

import (
	"bufio"
	"net/http"

	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/logs"
)

// recorderRoutes read events, logs and samples, and diagnose from them.
func (s *Server) recorderRoutes() map[proto.Route]handler {
	return map[proto.Route]handler{
		proto.RouteEvents:        s.listEvents,
		proto.RouteSamples:       s.listSamples,
		proto.RouteTop:           s.top,
		proto.RouteDiagnose:      s.diagnose,
		proto.RouteLogs:          s.listLogs,
		proto.RouteSearchLogs:    func(x *exchange) error { return s.searchLogs(x, x.box.ID) },
		proto.RouteSearchAllLogs: func(x *exchange) error { return s.searchLogs(x, logs.Everyone) },
		proto.RouteDownloadLog:   s.downloadLog,
	}
}

// timelineQueryOf refuses a period that holds no time, since an empty answer would mislead.
func timelineQueryOf(x *exchange) (proto.TimelineQuery, error) {
	q, err := queryOf[proto.TimelineQuery](x)
	if err != nil {
		return q, err
	}
	return q, query.CheckPeriod(q.Since, q.Until)
}

func (s *Server) listEvents(x *exchange) error {
	q, err := timelineQueryOf(x)
	if err != nil {
		return err
	}
	if q.Follow {
		return s.Recorder.FollowEvents(x.ctx(), x.box.ID, q, func(events []proto.Event) error {
			return replyLines(x, func(yield func(proto.Event, error) bool) {
				for i := 0; i < len(events) && yield(events[i], nil); i++ {
					continue
				}
			}, true)
		})
	}
	events, err := s.Recorder.Events(x.ctx(), x.box.ID, q)
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, events)
}

func (s *Server) listSamples(x *exchange) error {
	q, err := timelineQueryOf(x)
	if err != nil {
		return err
	}
	samples, err := s.Recorder.Samples(x.ctx(), x.box.ID, q)
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, samples)
}

func (s *Server) top(x *exchange) error {
	if err := noQuery(x); err != nil {
		return err
	}
	return x.reply(http.StatusOK, s.Recorder.Top())
}

func (s *Server) diagnose(x *exchange) error {
	q, err := queryOf[proto.DiagnoseQuery](x)
	if err != nil {
		return err
	}
	diagnosis, err := s.Recorder.Diagnose(x.ctx(), x.box.ID, q)
	if err != nil {
		return err
	}
	diagnosis.Warnings = s.recordingProblems()
	return x.reply(http.StatusOK, diagnosis)
}

func (s *Server) listLogs(x *exchange) error {
	if err := noQuery(x); err != nil {
		return err
	}
	return x.reply(http.StatusOK, s.Recorder.Logs(x.ctx(), x.box.ID))
}

func (s *Server) searchLogs(x *exchange, sandboxID string) error {
	q, err := queryOf[proto.LogQuery](x)
	if err != nil {
		return err
	}
	return s.sendLogs(x, sandboxID, q)
}

func (s *Server) downloadLog(x *exchange) error {
	if err := noQuery(x); err != nil {
		return err
	}
	return s.sendLogs(x, x.box.ID, proto.LogQuery{Logs: []string{x.r.PathValue("log")}})
}

func (s *Server) sendLogs(x *exchange, sandboxID string, q proto.LogQuery) error {
	parsed, err := logs.ParseQuery(q)
	if err != nil {
		return err
	}
	x.begin(http.StatusOK, proto.MediaLines)
	reply := logReply{x, bufio.NewWriterSize(x.w, copyBuffer)}
	if err := s.Recorder.Search(x.ctx(), sandboxID, parsed, reply); err != nil {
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
