package conform

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

type canned struct {
	status      int
	media, body string
}

func (c canned) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: c.status, Header: http.Header{"Content-Type": {c.media}}, Body: io.NopCloser(strings.NewReader(c.body))}, nil
}

func TestTheCheckerCanFail(t *testing.T) {
	const json = "application/json"
	for _, c := range []struct {
		path  string
		reply canned
		want  string
	}{
		{"/v1/doctor", canned{200, json, `[{"name":"a","status":"ok","message":""}]`}, ""},
		{"/v1/doctor", canned{200, json, `[{"name":"a","status":"ok","message":"","extra":1}]`}, "extra"},
		{"/v1/doctor", canned{200, json, `[{"name":"a","status":"fine","message":""}]`}, "allowed values"},
		{"/v1/doctor", canned{200, json, `null`}, "null"},
		{"/v1/doctor", canned{201, json, `[]`}, "status is not described"},
		{"/v1/doctor", canned{500, "text/plain", `oops`}, "media type"},
		{"/v1/journal", canned{200, proto.MediaLines, "\n{}\n"}, "missing"},
		{"/v1/nothing", canned{200, json, `{}`}, "not described"},
	} {
		checker, err := Load("../../proto/openapi.yaml")
		if err != nil {
			t.Fatal(err)
		}
		resp, err := checker.Wrap(c.reply).RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, c.path, nil))
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()
		if err := checker.Err(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.reply, err, c.want)
		}
	}
}
