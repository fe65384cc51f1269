// Command hostile stands in for an agent that has been taken over. It meets a caller's request
// with the fault that the request's id names, and the supervisor's own with one fault after
// another. It answers every other probe, so that its sandbox counts as running.
package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/internal/link"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func main() {
	// One supervisor has one agent binary, so this is how it gets an honest sandbox too.
	if agent := os.Getenv("HONEST_AGENT"); agent != "" {
		log.Fatal(syscall.Exec(agent, os.Args, os.Environ()))
	}
	socket := os.Args[slices.Index(os.Args, "--link")+1]
	agent := &agent{probes: probeFaults, journals: journalFaults, swapped: swapForLinks(socket, os.Getenv("DECOY"))}
	log.Fatal((&http.Server{Handler: agent, ReadHeaderTimeout: time.Minute}).Serve(link.Listen(socket, func(string) {})))
}

// swapForLinks points what the supervisor will open at decoy, and returns what it managed to swap.
func swapForLinks(socket, decoy string) (swapped []string) {
	for _, path := range []string{socket, filepath.Dir(socket), "/var/log/bulkhead/agent.log"} {
		if errors.Join(os.RemoveAll(path), os.Symlink(decoy, path)) == nil {
			swapped = append(swapped, path)
		}
	}
	return swapped
}

type agent struct {
	swapped []string

	mu sync.Mutex
	// probes and journals are the faults still to come. The last of each is kept up.
	probes, journals []string
}

func (a *agent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := r.Header.Get(proto.HeaderRequestID)
	name, _, _ := strings.Cut(id, ":")
	if messages, known := streamFaults[name]; known && websocket.IsWebSocketUpgrade(r) {
		stream(w, r, id, messages)
		return
	}
	if _, known := faults[name]; !known {
		if name = a.next(r.URL.Path); name == "" {
			_ = json.NewEncoder(w).Encode(a.report())
			return
		}
	}
	// To hang up on a request that is still being sent would be a second fault, racing with the first.
	_, _ = io.Copy(io.Discard, r.Body)
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		faults[name].commit(conn, id)
	}
}

// next is the fault for a request of the supervisor's own, or empty for any other.
func (a *agent) next(path string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	queue := map[string]*[]string{"/v1/health": &a.probes, "/v1/journal": &a.journals}[path]
	if queue == nil {
		return ""
	}
	name := (*queue)[0]
	if len(*queue) > 1 {
		*queue = (*queue)[1:]
	}
	return name
}

// report tells the scenario what was swapped and which faults are still to come, in the guise of figures.
func (a *agent) report() proto.Resources {
	a.mu.Lock()
	defer a.mu.Unlock()
	return proto.Resources{Time: time.Now(), Unavailable: slices.Concat(a.swapped, a.probes[1:], a.journals[1:])}
}

func (f fault) commit(conn net.Conn, id string) {
	defer conn.Close()
	go func() { _, _ = io.Copy(io.Discard, conn) }()
	_, err := io.WriteString(conn, strings.ReplaceAll(f.start, "ID", id))
	for seq := 1; err == nil && (f.repeat != "" || f.pause > 0); seq++ {
		time.Sleep(f.pause)
		_, err = io.WriteString(conn, strings.ReplaceAll(f.repeat, "SEQ", strconv.Itoa(seq)))
	}
}

func stream(w http.ResponseWriter, r *http.Request, id string, messages []string) {
	ws, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer ws.Close()
	_, _, err = ws.ReadMessage()
	for i := 0; i < len(messages) && err == nil; i++ {
		message := messages[i]
		if message == again {
			i -= 2
			continue
		}
		kind := websocket.BinaryMessage
		if message[0] == '{' {
			kind = websocket.TextMessage
		}
		err = ws.WriteMessage(kind, []byte(strings.ReplaceAll(message, "ID", id)))
	}
	for err == nil {
		_, _, err = ws.ReadMessage()
	}
}
