package bench

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Both ends of each transfer are these programs, so that only the way between them differs.
const (
	// sender gives each caller as many bytes as its first line asks for.
	sender = `
import socket, sys
listener, piece = socket.create_server(("127.0.0.1", int(sys.argv[1])), backlog=512), bytes(1 << 20)
while True:
    with listener.accept()[0] as conn:
        left = int(conn.recv(64) or 0)
        while left > 0:
            left -= conn.send(piece[:left])
`
	// receiver prints the median time in nanoseconds that it takes to connect and fetch some bytes.
	receiver = `
import socket, sys, time
address, size, times, buffer = (socket.gethostbyname(sys.argv[1]), int(sys.argv[2])), int(sys.argv[3]), [], bytearray(1 << 20)
for _ in range(int(sys.argv[4])):
    start, got = time.perf_counter_ns(), 0
    with socket.create_connection(address) as conn:
        conn.sendall(b"%d\n" % size)
        while got < size:
            n = conn.recv_into(buffer)
            assert n, got
            got += n
        times.append(time.perf_counter_ns() - start)
print(sorted(times)[len(times) // 2])
`
)

func nanoseconds(b *testing.B, text string) time.Duration {
	return time.Duration(harness.Must(strconv.ParseInt(strings.TrimSpace(text), 10, 64))(b))
}

func benchNetwork(b *testing.B) {
	// On a host of its own, the ports are free and nothing leads out.
	host := harness.StartHost(b)
	sup := harness.StartSupervisor(b, harness.Options{Host: host})
	image := sup.Image(b, floorImage(b))
	host.Start(b, "python3", "-c", sender, "9000")
	box := sup.Create(b, harness.Debian, proto.Spec{Image: image, Allow: []string{"mirror:80=127.0.0.1:9000"}, Command: []string{"python3", "-c", sender, "9000"}})
	host.Start(b, harness.Program(b, rig.CLI), "--host", sup.Address, "port-forward", box.Name(), "9001:9000")
	for _, address := range []string{"127.0.0.1:9000", "127.0.0.1:9001"} {
		harness.Eventually(b, "a sender at "+address, func() error { return fetchOneByte(host.Machine.Dial(harness.Context(b), "tcp", address)) })
	}
	inside := func(name string, port, size, times int) trial {
		return func() time.Duration {
			return nanoseconds(b, box.Run(b, "python3", "-c", receiver, name, fmt.Sprint(port), fmt.Sprint(size), fmt.Sprint(times)).Stdout)
		}
	}
	forwarded := func() time.Duration {
		return nanoseconds(b, host.Run(b, exec.Command("python3", "-c", receiver, "127.0.0.1", "9001", fmt.Sprint(floodBytes), "1")).OK(b))
	}
	t := race(rounds, forwarded, inside("mirror", 80, floodBytes, 1))
	ratio("Network rules: a download of 256 MiB, against `port-forward`", t[1], t[0], 1.2)

	t = race(rounds, floor(b, box.Commands, 1, callsAtOnce, "/bin/true"), inside("127.0.0.1", 9000, 1, callsAtOnce), inside("mirror", 80, 1, callsAtOnce))
	ratio("Network rules: time added to a new connection, against a floor exec", t[2]-t[1], t[0], 1)

	create := func(allow []string) trial {
		return func() time.Duration {
			var made *harness.Sandbox
			took := timed(func() {
				made = sup.Create(b, harness.Debian, proto.Spec{Image: image, Allow: allow})
				firstAnswer(b, made)
			})
			// This also lets the helper's removal end before the next trial.
			harness.Must(made.Delete(harness.Context(b)))(b)
			return took
		}
	}
	t = race(rounds, create(nil), create([]string{"mirror"}))
	ratio("Network rules: create until the first exec answers, against one without", t[1], t[0], 2.2)
}

func fetchOneByte(conn net.Conn, err error) error {
	if err != nil {
		return err
	}
	defer conn.Close()
	fmt.Fprintln(conn, 1)
	_, err = io.ReadFull(conn, make([]byte, 1))
	return err
}
