package bench

import (
	"flag"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/footprint"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var (
	peerURL   = flag.String("peer", "", "the address of a running rocklet or SWE-ReX server to compare, as http://HOST:PORT")
	peerToken = flag.String("peer-token", "", "its token, if it has one")
)

const (
	rounds      = 9
	callsAtOnce = 150
	execTrue    = `{"argv":["/bin/true"]}`
	succeeded   = `"exit_code":0`
	floodBytes  = 256 << 20
)

var flood = fmt.Sprint("head -c ", floodBytes, " /dev/zero")

func benchAgent(b *testing.B) {
	agent := harness.StartAgent(b, floorImage(b), harness.AgentOptions{})
	pid := agent.Inspect(b, agent.Container).State.Pid
	idle := harness.Must(footprint.Of(pid))(b)
	api := server{network: "unix", address: agent.Socket}
	exec := func() func() { return api.caller(b, "POST /v1/exec", execTrue, succeeded) }
	harness.Must(agent.CreateSession(harness.Context(b), proto.SessionRequest{Name: "plain", NoTerminal: new(true)}))(b)

	t := race(rounds, floor(b, agent.Commands, 1, callsAtOnce, "/bin/true"), p50(callsAtOnce, exec()),
		p50(callsAtOnce, api.caller(b, "POST /v1/exec", `{"session":"s","script":"echo hi"}`, `"stdout":"hi\n"`)),
		p50(callsAtOnce, api.caller(b, "POST /v1/exec", `{"session":"plain","script":"echo hi"}`, `"stdout":"hi\n"`)))
	ratio("Agent: exec `/bin/true`, p50", t[1], t[0], 1.3)
	ratio("Agent: session `echo hi`, p50, against a floor exec", t[2], t[0], 0.5)
	ratio("Agent: the same with no terminal", t[3], t[0], 0.6)

	t = race(rounds, floor(b, agent.Commands, crowd, crowdRuns, "/bin/true"), inCrowd(exec))
	rate("Agent: execs per second, 8 clients", t[1], t[0], 70)

	capped := api.caller(b, "POST /v1/exec", fmt.Sprintf(`{"script":"exec %s"}`, flood), fmt.Sprint(`"stdout_bytes":`, floodBytes))
	t = race(5, floor(b, agent.Commands, 1, 1, flood), p50(1, capped), p50(1, func() {
		stream := harness.Must(agent.Stream(harness.Context(b), proto.ExecRequest{Argv: strings.Fields(flood)}))(b)
		defer stream.Close()
		if result := harness.Must(stream.Copy(io.Discard, io.Discard))(b); result.StdoutBytes != floodBytes {
			b.Fatalf("the stream ended with %+v", result)
		}
	}))
	ratio("Agent: 256 MiB of output, capped", t[1], t[0], 1.3)
	ratio("Agent: 256 MiB of output, streamed", t[2], t[0], 1.5)

	size("Agent: idle RSS", idle.Resident, 9<<20)
	row("Agent: threads while idle", fmt.Sprint(idle.Threads), "", "", "at most 14", idle.Threads <= 14)
	size("Agent: peak RSS over the rows above", harness.Must(footprint.Of(pid))(b).PeakResident, 24<<20)
	size("Agent: binary", harness.Must(os.Stat(harness.Program(b, rig.Agent)))(b).Size(), 9<<20)
}

func benchSupervisor(b *testing.B) {
	sup := harness.StartSupervisor(b, harness.Options{})
	box := sup.Create(b, floorImage(b), proto.Spec{})
	exec := func() func() {
		return supervisorAt(sup).caller(b, "POST /v1/sandboxes/"+box.Name()+"/exec", execTrue, succeeded)
	}
	t := race(rounds, floor(b, box.Commands, 1, callsAtOnce, "/bin/true"), p50(callsAtOnce, exec()))
	ratio("Supervisor, history on: exec `/bin/true`, p50", t[1], t[0], 1.6)

	t = race(rounds, floor(b, box.Commands, crowd, crowdRuns, "/bin/true"), inCrowd(exec))
	rate("Supervisor, history on: execs per second, 8 clients", t[1], t[0], 65)

	container := box.Container(b)
	t = race(rounds, p50(3, func() { sup.Docker(b, "exec", container, "true") }), p50(9, func() { sup.CLI(b, "exec", box.Name(), "--", "true").OK(b) }))
	ratio("`bulkhead exec box -- true`, against `docker exec`", t[1], t[0], 0.2)
}

// benchPeer has no floor of the peer's own, so it is fair only for a peer on this machine.
func benchPeer(b *testing.B) {
	agent := harness.StartAgent(b, floorImage(b), harness.AgentOptions{})
	peer := server{network: "tcp", address: harness.Must(url.Parse(*peerURL))(b).Host, token: *peerToken}
	session := fmt.Sprintf(`"sandbox_id":"bench","session":"bench-%d"`, time.Now().UnixNano())
	peer.caller(b, "POST /create_session", `{"session_type":"bash","startup_timeout":30,`+session+`}`, "session_type")()
	defer peer.caller(b, "POST /close_session", `{"session_type":"bash",`+session+`}`, "session_type")()
	exec := func() func() {
		return peer.caller(b, "POST /execute", `{"sandbox_id":"bench","command":["/bin/true"]}`, succeeded)
	}

	t := race(5, floor(b, agent.Commands, 1, callsAtOnce, "/bin/true"), p50(callsAtOnce, exec()),
		p50(5, peer.caller(b, "POST /run_in_session", `{"action_type":"bash","command":"echo hi",`+session+`}`, succeeded)))
	ratio("Peer: exec `/bin/true`, p50", t[1], t[0], noTarget)
	ratio("Peer: session `echo hi`, p50, against a floor exec", t[2], t[0], noTarget)
	t = race(3, floor(b, agent.Commands, crowd, crowdRuns, "/bin/true"), inCrowd(exec))
	rate("Peer: execs per second, 8 clients", t[1], t[0], noTarget)
}
