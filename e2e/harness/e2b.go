package harness

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// CallE2B calls E2B's control plane on the supervisor's socket, which takes no key.
func CallE2B[T any](t testing.TB, sup *Supervisor, method, path, body string) (reply T) {
	t.Helper()
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(sup.Address, "unix://"))
	}}
	request := Must(http.NewRequestWithContext(Context(t), method, "http://localhost"+path, strings.NewReader(body)))(t)
	request.Header.Set("Content-Type", "application/json")
	response, err := transport.RoundTrip(request)
	Check(t, err)
	defer response.Body.Close()
	text := Must(io.ReadAll(response.Body))(t)
	if response.StatusCode >= http.StatusMultipleChoices || len(text) > 0 && json.Unmarshal(text, &reply) != nil {
		t.Fatalf("%s %s: %s: %s", method, path, response.Status, text)
	}
	return reply
}
