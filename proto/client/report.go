package client

import (
	"context"
	"io"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Report says whose fault the failures of many sandboxes were, deleted ones included.
func (c *Client) Report(ctx context.Context, q proto.ReportQuery) (*proto.Report, error) {
	return one[proto.Report](ctx, c.base, request{route: proto.RouteReport, query: q})
}

// ReportCSV returns a report's rows for a spreadsheet. The caller must close it.
func (c *Client) ReportCSV(ctx context.Context, q proto.ReportQuery) (io.ReadCloser, error) {
	return c.base.open(ctx, request{route: proto.RouteReportCSV, query: q})
}

// ReportPage returns a report as one HTML page that needs no network. The caller must close it.
func (c *Client) ReportPage(ctx context.Context, q proto.ReportQuery) (io.ReadCloser, error) {
	return c.base.open(ctx, request{route: proto.RouteReportPage, query: q})
}

// DiagnosisPage returns a diagnosis, with charts, as one HTML page that needs no network. The caller must close it.
func (s *Sandbox) DiagnosisPage(ctx context.Context, q proto.DiagnoseQuery) (io.ReadCloser, error) {
	return s.base.open(ctx, request{route: proto.RouteDiagnosisPage, query: q})
}
