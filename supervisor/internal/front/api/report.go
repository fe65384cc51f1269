package api

import (
	"bufio"
	"io"
	"net/http"

	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/report"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/report/page"
)

// maxReports bounds the reports under way, each of which holds a row for each of its sandboxes. Others wait.
const maxReports = 4

// withReport makes the report that the request asks for, for send.
func (s *Server) withReport(send func(*exchange, proto.ReportQuery, *proto.Report) error) handler {
	return withQuery(func(x *exchange, q proto.ReportQuery) error {
		if err := query.CheckPeriod(q.Since, q.Until); err != nil {
			return err
		}
		select {
		case s.reports <- struct{}{}:
			defer func() { <-s.reports }()
		case <-x.ctx.Done():
			return x.ctx.Err()
		}
		made, err := s.Evidence.Report(x.ctx, q)
		if err != nil {
			return err
		}
		made.Warnings = s.Calls.RecordingProblems()
		return send(x, q, &made)
	})
}

func sendReport(x *exchange, _ proto.ReportQuery, r *proto.Report) error { return x.answer(r, nil) }

func sendReportCSV(x *exchange, _ proto.ReportQuery, r *proto.Report) error {
	return x.answerText(proto.MediaCSV, func(w io.Writer) error { return report.WriteCSV(w, r.Sandboxes) })
}

func (s *Server) sendReportPage(x *exchange, q proto.ReportQuery, r *proto.Report) error {
	ids := report.Examples(r, page.MaxViews)
	views := make([]*page.View, len(ids))
	if err := s.Evidence.Details(x.ctx, ids, func(i int, detail *report.Detail) { views[i] = page.BriefView(detail) }); err != nil {
		return err
	}
	return x.answerText(proto.MediaHTML, func(w io.Writer) error { return page.WriteReport(w, q, r, views) })
}

func (s *Server) diagnosisPage(x *exchange, q proto.DiagnoseQuery) error {
	detail, err := s.Evidence.Detail(x.ctx, x.box.ID(), q)
	if err != nil {
		return err
	}
	detail.Diagnosis.Warnings = s.Calls.RecordingProblems()
	return x.answerText(proto.MediaHTML, func(w io.Writer) error { return page.WriteSandbox(w, detail) })
}

func (x *exchange) answerText(media string, write func(io.Writer) error) error {
	x.begin(http.StatusOK, media+"; charset=utf-8")
	buffered := bufio.NewWriterSize(x.w, copyBuffer)
	if err := write(buffered); err != nil {
		return err
	}
	return buffered.Flush()
}
