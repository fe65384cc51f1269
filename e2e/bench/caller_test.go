package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
)

// A server is called with as little work as a client can do, since the client shares its processors.
type server struct {
	network, address, token string
}

func supervisorAt(s *harness.Supervisor) server {
	return server{network: "unix", address: strings.TrimPrefix(s.Address, "unix://")}
}

// caller returns a function that makes one request on a connection that is kept
// alive. A reply without want ends the benchmark, so that no failure is timed.
func (s server) caller(b *testing.B, route, body, want string) func() {
	request := fmt.Appendf(nil, "%s HTTP/1.1\r\nHost: bench\r\nX-API-Key: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", route, s.token, len(body), body)
	var conn net.Conn
	var replies *bufio.Reader
	var reply bytes.Buffer
	var used time.Time
	hangUp := func() {
		if conn != nil {
			_ = conn.Close()
			conn = nil
		}
	}
	b.Cleanup(hangUp)
	call := func() (err error) {
		if time.Since(used) > 2*time.Second {
			hangUp() // the peers close an idle connection after five
		}
		if conn == nil {
			if conn, err = net.Dial(s.network, s.address); err != nil {
				return err
			}
			replies = bufio.NewReader(conn)
		}
		if _, err := conn.Write(request); err != nil {
			return err
		}
		resp, err := http.ReadResponse(replies, nil)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		reply.Reset()
		if _, err := io.Copy(&reply, resp.Body); err != nil || !bytes.Contains(reply.Bytes(), []byte(want)) {
			return fmt.Errorf("want %s, got %.300s: %w", want, reply.Bytes(), err)
		}
		if used = time.Now(); resp.Close {
			hangUp()
		}
		return nil
	}
	return func() {
		if err := call(); err != nil {
			panic(fmt.Sprintf("%s: %v", route, err)) // it may run on any goroutine
		}
	}
}

const (
	crowd     = 8
	crowdRuns = 60
)

// inCrowd is the trial in which several clients work at once. Its time is that of them all.
func inCrowd(client func() func()) trial {
	var clients []func()
	for range crowd {
		clients = append(clients, client())
	}
	return func() time.Duration {
		return timed(func() {
			var all sync.WaitGroup
			for _, call := range clients {
				all.Go(func() {
					for range crowdRuns {
						call()
					}
				})
			}
			all.Wait()
		})
	}
}

func rate(measure string, got, floor time.Duration, least float64) {
	perSecond := func(d time.Duration) string { return fmt.Sprintf("%.0f/s", crowd*crowdRuns/d.Seconds()) }
	share, goal := 100*floor.Seconds()/got.Seconds(), ""
	if least != noTarget {
		goal = fmt.Sprintf("at least %g%%", least)
	}
	row(measure, perSecond(got), perSecond(floor), fmt.Sprintf("%.0f%%", share), goal, share >= least)
}

// floorImage is Debian with the floor program, so that the floor runs under the same limits and filters.
func floorImage(b *testing.B) harness.Image {
	path := filepath.Join(b.TempDir(), "floor")
	build := exec.Command("go", "build", "-o", path, "./floor")
	build.Env = rig.Env("CGO_ENABLED=0")
	harness.Run(b, build).OK(b)
	return harness.Debian.With(harness.Variant{Files: map[string]string{"/floor": string(harness.Must(os.ReadFile(path))(b))}})
}

// floor is the trial that forks command in a sandbox. Its time is the median for one client, and else that of them all.
func floor(b *testing.B, box harness.Commands, clients, runs int, command string) trial {
	return func() time.Duration {
		var times []time.Duration
		for line := range strings.FieldsSeq(box.Sh(b, fmt.Sprintf("exec /floor -clients %d -runs %d %s", clients, runs, command))) {
			times = append(times, time.Duration(harness.Must(strconv.ParseInt(line, 10, 64))(b)))
		}
		if clients > 1 {
			return times[len(times)-1]
		}
		return median(times[:len(times)-1])
	}
}
