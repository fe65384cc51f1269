package client

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Each line of the script is a message, and one that starts with a brace is text. A stream
// may succeed only on a result that was sent, and with exactly the output sent before it.
func FuzzStream(f *testing.F) {
	const started, result = `{"type":"started","started":{"id":"c"}}`, `{"type":"result","result":{"id":"c"}}`
	for _, seed := range [][]string{
		{started, "\x01out", `{"type":"gap","gap":{"bytes":1}}`, "\x02err", `{"type":"newer","result":{},"error":{}}`, "\x01more", result, "\x01late"},
		{started, `{"type":"newer","result":{}}`},
		{result}, {"\x01early", started, result}, {started, "\x00in", result}, {started, "\x01cut"},
		{started, `{"type":"error","error":{"code":"busy"}}`, result},
	} {
		f.Add(strings.Join(seed, "\n"))
	}
	scripts := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		script := <-scripts
		ws, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer ws.Close()
		for message := range strings.SplitSeq(script, "\n") {
			kind := websocket.BinaryMessage
			if strings.HasPrefix(message, "{") {
				kind = websocket.TextMessage
			}
			_ = ws.WriteMessage(kind, []byte(message)) // the client may have given up
		}
	}))
	defer server.Close()
	agent, err := NewAgent(server.URL)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, script string) {
		scripts <- script
		stream, err := agent.Attach(t.Context(), "c", proto.AttachQuery{})
		if err != nil {
			return
		}
		defer stream.Close()
		var stdout, stderr bytes.Buffer
		if _, err := stream.Copy(&stdout, &stderr); err != nil {
			return
		}
		sent := map[string]string{}
		for message := range strings.SplitSeq(script, "\n") {
			var control proto.Control
			if message[0] != '{' {
				sent[message[:1]] += message[1:]
			} else if json.Unmarshal([]byte(message), &control) == nil && control.Type == proto.ControlResult {
				if stdout.String() != sent["\x01"] || stderr.String() != sent["\x02"] || sent["\x00"] != "" {
					t.Errorf("got %q and %q of %q", &stdout, &stderr, sent)
				}
				return
			}
		}
		t.Error("it succeeded with no result")
	})
}
