// Command hostile stands in for an agent that has been taken over. It answers probes, so that
// its sandbox counts as running, and meets each other request with the fault that the request's id names.
package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/internal/link"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	ok      = "HTTP/1.1 200 OK\r\nConnection: close\r\nSet-Cookie: planted=1\r\n\r\n"
	chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	health  = `{"health":"healthy","version":"hostile","boot":"1","resources":{}}`
	started = `{"type":"started","started":{"id":"ID","state":"running"}}`
)

// A fault is what is written on the connection: start, and then repeat until the supervisor hangs up.
// ID stands for the request's id, which the scenarios also give to their commands.
type fault struct {
	start, repeat string
	pause         time.Duration
}

var faults = map[string]fault{
	"honest":          {start: ok + `{"id":"ID","outcome":"exited","exit_code":0,"planted":1}`},
	"silent":          {pause: time.Hour},
	"not-http":        {start: "\x00\x01\x02\r\n\r\n"},
	"not-json":        {start: ok + "\x1b[2J"},
	"redirect":        {start: "HTTP/1.1 307 Moved\r\nLocation: /v1/health\r\nContent-Length: 0\r\n\r\n"},
	"endless-header":  {start: "HTTP/1.1 200 OK\r\n", repeat: "X-More: " + strings.Repeat("x", 1000) + "\r\n"},
	"endless-string":  {start: ok + `{"stdout":"`, repeat: strings.Repeat("x", 64<<10)},
	"endless-list":    {start: ok + "[", repeat: strings.Repeat(`{"pid":1},`, 1000)},
	"empty-items":     {start: ok + "[", repeat: strings.Repeat("{},", 1000)},
	"endless-error":   {start: "HTTP/1.1 500 Oops\r\n\r\n", repeat: strings.Repeat(" ", 1000)},
	"trickle":         {start: ok, repeat: " ", pause: 20 * time.Millisecond},
	"cut-short":       {start: chunked + "4\r\npart\r\n"},
	"other-command":   {start: ok + `{"id":"other","outcome":"exited","exit_code":0}`},
	"no-exit-code":    {start: ok + `{"id":"ID","outcome":"exited"}`},
	"climbing-name":   {start: ok + `[{"name":"../x","type":"file"}]`},
	"supervisor-code": {start: "HTTP/1.1 404 No\r\n\r\n" + `{"error":{"code":"sandbox_not_found","message":"gone"}}`},
}

// streamFaults are messages to send on a WebSocket. One that starts with a brace is text.
var streamFaults = map[string][]string{
	"mute-stream":  {},
	"early-frame":  {"\x01early"},
	"huge-frame":   {started, "\x01" + strings.Repeat("x", 2*proto.MaxFrame)},
	"bad-channel":  {started, "\x07x"},
	"bad-control":  {started, "{nonsense"},
	"two-starts":   {started, started},
	"empty-result": {started, `{"type":"result"}`},
}

func main() {
	path := os.Args[slices.Index(os.Args, "--link")+1]
	log.Fatal((&http.Server{Handler: http.HandlerFunc(serve), ReadHeaderTimeout: time.Minute}).Serve(link.Listen(path)))
}

func serve(w http.ResponseWriter, r *http.Request) {
	id := r.Header.Get(proto.HeaderRequestID)
	name, _, _ := strings.Cut(id, ":")
	if messages, known := streamFaults[name]; known && websocket.IsWebSocketUpgrade(r) {
		stream(w, r, id, messages)
		return
	}
	if fault, known := faults[name]; known {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fault.commit(conn, id)
		}
		return
	}
	if r.URL.Path == "/v1/health" {
		fmt.Fprint(w, health)
		return
	}
	http.Error(w, "no", http.StatusTeapot)
}

func (f fault) commit(conn net.Conn, id string) {
	defer conn.Close()
	go func() { _, _ = io.Copy(io.Discard, bufio.NewReader(conn)) }()
	_, err := io.WriteString(conn, strings.ReplaceAll(f.start, "ID", id))
	for err == nil && (f.repeat != "" || f.pause > 0) {
		time.Sleep(f.pause)
		_, err = io.WriteString(conn, f.repeat)
	}
}

func stream(w http.ResponseWriter, r *http.Request, id string, messages []string) {
	ws, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer ws.Close()
	_, _, err = ws.ReadMessage()
	for _, message := range messages {
		kind := websocket.BinaryMessage
		if message[0] == '{' {
			kind = websocket.TextMessage
		}
		_ = ws.WriteMessage(kind, []byte(strings.ReplaceAll(message, "ID", id)))
	}
	for err == nil {
		_, _, err = ws.ReadMessage()
	}
}
