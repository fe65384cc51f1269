package main

import (
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	ok      = "HTTP/1.1 200 OK\r\nConnection: close\r\nSet-Cookie: planted=1\r\n\r\n"
	chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	health  = `{"health":"healthy","version":"hostile","boot":"1"`
	started = `{"type":"started","started":{"id":"ID","state":"running"}}`
	// again, among a stream's messages, repeats the one before without end.
	again = "again"
)

// A fault is what is written on the connection: start, and then repeat until the supervisor hangs up.
// ID stands for the request's id, which the scenarios also give to their commands, and SEQ counts the repeats.
type fault struct {
	start, repeat string
	pause         time.Duration
}

// empties is a list whose items take three bytes each to send, and about a hundred to hold.
func empties(bytes int) string { return "[{}" + strings.Repeat(",{}", bytes/3) + "]" }

var faults = map[string]fault{
	"honest":          {start: ok + `{"id":"ID","outcome":"exited","exit_code":0,"planted":1}`},
	"silent":          {pause: time.Hour},
	"not-http":        {start: "\x00\x01\x02\r\n\r\n"},
	"not-json":        {start: ok + "\x1b[2J"},
	"redirect":        {start: "HTTP/1.1 307 Moved\r\nLocation: /v1/health\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"},
	"endless-header":  {start: "HTTP/1.1 200 OK\r\n", repeat: "X-More: " + strings.Repeat("x", 1000) + "\r\n"},
	"endless-string":  {start: ok + `{"stdout":"`, repeat: strings.Repeat("x", 64<<10)},
	"endless-item":    {start: ok + `[{"name":"`, repeat: strings.Repeat("x", 64<<10)},
	"endless-list":    {start: ok + "[", repeat: strings.Repeat(`{"pid":1},`, 1000)},
	"empty-items":     {start: ok + "[", repeat: strings.Repeat("{},", 1000)},
	"endless-error":   {start: "HTTP/1.1 500 Oops\r\n\r\n", repeat: strings.Repeat(" ", 1000)},
	"trickle":         {start: ok, repeat: " ", pause: 20 * time.Millisecond},
	"cut-short":       {start: chunked + "4\r\npart\r\n"},
	"other-command":   {start: ok + `{"id":"other","outcome":"exited","exit_code":0}`},
	"no-exit-code":    {start: ok + `{"id":"ID","outcome":"exited"}`},
	"climbing-name":   {start: ok + `[{"name":"../x","type":"file"}]`},
	"supervisor-code": {start: "HTTP/1.1 404 No\r\n\r\n" + `{"error":{"code":"sandbox_not_found","message":"gone"}}`},
	// This is no attack, but the answer of release 0.1.0 to a route that came later.
	"older": {start: "HTTP/1.1 404 No\r\n\r\n" + `{"error":{"code":"route_not_found","message":"the agent has no route"}}`},

	"healthy":        {start: ok + health + "}"},
	"swollen-health": {start: ok + health + `,"pressure":` + empties(7<<20) + "}"},
	"absurd-health": {start: ok + health + `,"pressure":[{"resource":"memory","message":"\u001b[2J` + strings.Repeat("x", 200<<10) + `"}],"resources":{
		"memory":{"used_bytes":-1,"limit_bytes":-9223372036854775808},"cpu":{"percent":1e308},"disks":[{"used_bytes":-5,"limit_bytes":-1}]}}`},
	"log-flood": {start: ok, repeat: "\n\x1b[2J\n" +
		`{"boot":"1","seq":SEQ0,"log":"supervisor.log","sandbox":"neighbour","msg":"flood \u001b[2J"}` + "\n" +
		`{"boot":"1","seq":SEQ1,"event":"sandbox.preempted","pressure":{"message":"forged"}}` + "\n" +
		`{"boot":"1","seq":SEQ2,"event":"limit.hit","pressure":{"resource":"memory","percent":-1e308,"message":"\u001b[2J","holders":[{"command":"\u001b[2J","amount":9223372036854775807}]}}` + "\n" +
		`{"boot":"1","seq":SEQ3,"pressure":{"top":` + empties(200<<10) + "}}\n"},
}

var (
	probeFaults = strings.Fields(`healthy not-json healthy endless-string healthy endless-header healthy trickle
		healthy endless-error healthy swollen-health healthy absurd-health`)
	journalFaults = strings.Fields("not-json endless-string endless-header cut-short log-flood")
)

// streamFaults are messages to send on a WebSocket. One that starts with a brace is text.
var streamFaults = map[string][]string{
	"mute-stream":    {},
	"endless-frames": {started, "\x01" + strings.Repeat("x", proto.MaxFrame), again},
	"early-frame":    {"\x01early"},
	"huge-frame":     {started, "\x01" + strings.Repeat("x", 2*proto.MaxFrame)},
	"bad-channel":    {started, "\x07x"},
	"bad-control":    {started, "{nonsense"},
	"two-starts":     {started, started},
	"empty-result":   {started, `{"type":"result"}`},
}
