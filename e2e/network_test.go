package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	mirror    = "mirror.example.com"
	offLimits = "answers.example.com"
	// noNetfilter is a seccomp profile under which no container can open a netfilter socket, as on a host without nftables.
	noNetfilter = `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["socket"], "action": "SCMP_ACT_ERRNO",
		"args": [{"index": 0, "value": 16, "op": "SCMP_CMP_EQ"}, {"index": 2, "value": 12, "op": "SCMP_CMP_EQ"}]}]}`
)

// A networkLab is a host with no route out, a site on its own internet, and a supervisor.
type networkLab struct {
	*harness.Supervisor
	host     *harness.Host
	internet *harness.Internet
	image    string
	// seccomp is the path of the engine's profile.
	seccomp string
}

func startNetworkLab(t *testing.T) *networkLab {
	site := harness.Dir(t)
	lab := &networkLab{seccomp: filepath.Join(harness.Dir(t), "seccomp.json")}
	harness.Check(t, os.WriteFile(lab.seccomp, []byte(`{"defaultAction": "SCMP_ACT_ALLOW"}`), 0o644))
	lab.host = harness.StartHost(t, "--seccomp-profile", lab.seccomp)
	routes := http.NewServeMux()
	routes.Handle("/", http.FileServer(http.Dir(filepath.Join(site, "site"))))
	routes.HandleFunc("/count", func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	})
	routes.HandleFunc("/endless", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "begun")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	lab.internet = lab.host.StartInternet(t, routes)
	lab.Supervisor = harness.StartSupervisor(t, harness.Options{Host: lab.host})
	lab.image = lab.Image(t, harness.SWEBench)

	publisher := lab.Create(t, harness.SWEBench, proto.Spec{Image: lab.image})
	publisher.Sh(t, string(harness.Must(os.ReadFile("testdata/network/publish.sh"))(t)))
	lab.CLI(t, "cp", publisher.Name()+":/tmp/site", site).OK(t)
	harness.Must(publisher.Delete(harness.Context(t)))(t)
	return lab
}

// create makes a sandbox that trusts the site and has fetch.sh.
func (lab *networkLab) create(t *testing.T, spec proto.Spec) *harness.Sandbox {
	t.Helper()
	spec.Image = lab.image
	box := lab.Create(t, harness.SWEBench, spec)
	t.Cleanup(func() { _, _ = box.Delete(harness.Context(t)) })
	for path, content := range map[string]string{"/tmp/ca.pem": lab.internet.Certificate, "/tmp/fetch.sh": string(harness.Must(os.ReadFile("testdata/network/fetch.sh"))(t))} {
		harness.Must(box.WriteFile(harness.Context(t), proto.FileQuery{Path: path}, strings.NewReader(content)))(t)
	}
	return box
}

func refused(t *testing.T, result *proto.Result, destination string) {
	t.Helper()
	if result.ExitStatus() == 0 || result.Fault != proto.FaultWorkload || !strings.Contains(result.Message, "the network rules refused "+destination) {
		t.Errorf("want a refusal of %s, got status %d, fault %q, message %q and stderr %.300q", destination, result.ExitStatus(), result.Fault, result.Message, result.Stderr)
	}
}

func curl(t *testing.T, box *harness.Sandbox, url string) *proto.Result {
	t.Helper()
	return box.Run(t, "curl", "--silent", "--show-error", "--fail", url)
}

func reachesMirror(t *testing.T, box *harness.Sandbox) {
	t.Helper()
	box.Sh(t, "curl -sSf http://"+mirror+"/hello")
	refused(t, curl(t, box, "http://"+offLimits+"/hello"), offLimits)
}

func everyToolObeysTheRules(t *testing.T, box *harness.Sandbox) {
	t.Helper()
	for _, tool := range []string{"curl", "git", "pip", "apt"} {
		box.Sh(t, fmt.Sprintf("sh /tmp/fetch.sh %[1]s http://%[2]s && sh /tmp/fetch.sh %[1]s https://%[2]s", tool, mirror))
		refused(t, box.Run(t, "sh", "/tmp/fetch.sh", tool, "https://"+offLimits), offLimits)
	}
}

func networkEntry(t *testing.T, box *harness.Sandbox, destination string, verdict proto.NetworkVerdict) proto.NetworkEntry {
	t.Helper()
	entries := harness.Must(box.NetworkLog(harness.Context(t)))(t)
	i := slices.IndexFunc(entries, func(e proto.NetworkEntry) bool { return e.Destination == destination && e.Verdict == verdict })
	if i < 0 {
		t.Fatalf("the network log has no %s %s: %.2000v", verdict, destination, entries)
	}
	return entries[i]
}

func TestNetworkRules(t *testing.T) {
	t.Parallel()
	lab := startNetworkLab(t)
	// These share a host, since loading the image takes longer than any of them. The last two disturb the host.
	t.Run("real tools", lab.testRealTools)
	t.Run("what a rule means", lab.testMeaning)
	t.Run("live changes", lab.testLiveChanges)
	t.Run("a service", lab.testService)
	t.Run("a flood", lab.testFlood)
	t.Run("a shared network", lab.testSharedNetwork)
	t.Run("every kind of start", lab.testStarts)
	t.Run("a host that cannot redirect", lab.testProxy)
	if i := slices.IndexFunc(lab.internet.Queries(), func(name string) bool { return strings.HasPrefix(name, "refused") }); i >= 0 {
		t.Errorf("the host's name server was asked about %s", lab.internet.Queries()[i])
	}
}

func (lab *networkLab) testRealTools(t *testing.T) {
	box := lab.create(t, proto.Spec{Allow: []string{mirror}})
	everyToolObeysTheRules(t, box)
	box.Sh(t, "sudo -u dev env -i /usr/bin/curl -sSf http://"+mirror+"/hello")
	if got := box.Sh(t, "head -c 8M /dev/zero | curl -sSf --data-binary @- http://"+mirror+"/count"); got != "8388608" {
		t.Errorf("the server got %s bytes", got)
	}
	if slices.Contains(lab.internet.Queries(), offLimits) {
		t.Errorf("the host's name server was asked about %s", offLimits)
	}

	const netAdmin = 1 << 12
	var capabilities uint64
	_, _ = fmt.Sscanf(box.Sh(t, "grep CapBnd /proc/self/status"), "CapBnd: %x", &capabilities)
	if links := box.Sh(t, "ls -d /sys/class/net/*/ | xargs -n1 basename"); links != "lo\n" || capabilities == 0 || capabilities&netAdmin != 0 {
		t.Errorf("the sandbox has the interfaces %q and the capabilities %x", links, capabilities)
	}
	if status := box.Info(t); status.Network == nil || status.Network.Mode != proto.NetworkTransparent || status.Network.Isolation != proto.IsolationLoopback {
		t.Errorf("its status has %+v and the warnings %q", status.Network, status.Warnings)
	}
	harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{Script: "echo mine > /tmp/hello; for port in 53 80 443; do python3 -m http.server -d /tmp $port & done; wait"}))(t)
	harness.Eventually(t, "its own servers beside the mirror", func() error {
		got := box.Run(t, "curl", "-sS", "http://localhost:53/hello", "http://localhost/hello", "http://localhost:443/hello", "http://"+mirror+"/hello").Stdout
		return agentWant(got == "mine\nmine\nmine\nhello\n", "got %q", got)
	})

	if e := networkEntry(t, box, mirror+":80", proto.NetworkAllowed); e.Count < 5 || e.Sent < 8<<20 || e.Received == 0 || e.Duration == 0 || e.Last.Before(e.First) {
		t.Errorf("the log has %+v", e)
	}
	agentSays(t, lab.CLI(t, "network", "log", box.Name()).OK(t), mirror+":443", offLimits, "denied")
	finding := harness.Must(box.Diagnose(harness.Context(t), proto.DiagnoseQuery{}))(t).Findings[0]
	if finding.Cause != proto.CauseNetworkDenied || finding.Fault != proto.FaultWorkload || !strings.Contains(finding.Summary, offLimits) {
		t.Fatalf("the finding is %+v", finding)
	}
	lab.CLI(t, strings.Fields(finding.Next)[1:]...).OK(t)
	box.Sh(t, "curl -sSf http://"+offLimits+"/hello http://"+mirror+"/hello")
	agentSays(t, scrapeMetrics(t, lab.Supervisor), `bulkhead_network_attempts_total{verdict="allowed"}`, `bulkhead_network_bytes_total{direction="sent"} 8.`)
}

func (lab *networkLab) testMeaning(t *testing.T) {
	public, private := harness.PublicAddress.String(), harness.PrivateAddress.String()
	box := lab.create(t, proto.Spec{Allow: []string{"*.Example.COM.", "model:80=127.0.0.1:8080", "down:80=127.0.0.1:1", "typo.example.org"}})
	box.Sh(t, "curl -sSf http://MIRROR.example.com./hello http://model/hello")
	for url, destination := range map[string]string{
		"http://" + mirror + ":8080":     mirror + ":8080",
		"http://" + public:               public + ":80",
		"http://private.example.com":     "private.example.com:80",
		"http://model:8080":              "model:8080",
		"http://refused.example.com.org": "refused.example.com.org",
	} {
		refused(t, curl(t, box, url+"/hello"), destination)
	}
	if e := networkEntry(t, box, "private.example.com:80", proto.NetworkDenied); e.Rule != private+":80" {
		t.Errorf("the log suggests %+v", e)
	}
	for url, want := range map[string]string{"http://down": "down:80 could not be reached (connection refused)", "http://typo.example.org": "no such name"} {
		if result := curl(t, box, url); result.ExitStatus() == 0 || result.Fault != proto.FaultNone || !strings.Contains(result.Message, want) {
			t.Errorf("%s gave status %d, fault %q and %q", url, result.ExitStatus(), result.Fault, result.Message)
		}
	}
	harness.Must(box.SetNetwork(harness.Context(t), proto.NetworkRequest{Allow: []string{"*", "10.99.0.0/16:80"}}))(t)
	box.Sh(t, fmt.Sprintf("curl -sSf http://%s:8080/hello http://private.example.com/hello http://%s/hello", public, private))
	refused(t, curl(t, box, "http://private.example.com:8080/hello"), "private.example.com:8080")

	_, err := box.SetNetwork(harness.Context(t), proto.NetworkRequest{Allow: []string{"code.example.com/answers"}})
	_, onBridge := lab.Client.Create(harness.Context(t), proto.Spec{Name: "open", Image: lab.image, Network: "bridge", Allow: []string{mirror}})
	if !errors.Is(err, proto.CodeInvalidRequest) || !errors.Is(onBridge, proto.CodeInvalidRequest) || len(box.Info(t).Spec.Allow) != 2 {
		t.Errorf("a rule with a path gave %v, and rules on the bridge %v", err, onBridge)
	}
}

func (lab *networkLab) testLiveChanges(t *testing.T) {
	// It starts with no network and no rules.
	box := lab.create(t, proto.Spec{})
	ctx := harness.Context(t)
	lab.CLI(t, "network", "set", box.Name(), "--allow", "*").OK(t)
	downloads := map[string]string{}
	for _, host := range []string{mirror, offLimits} {
		downloads[host] = harness.Must(box.Detach(ctx, proto.ExecRequest{Argv: []string{"curl", "-sSN", "--http1.0", "http://" + host + "/endless"}}))(t).ID
		harness.Must(box.Expect(ctx, downloads[host], proto.ExpectRequest{Patterns: []string{"begun"}, Timeout: agentLong}))(t)
	}
	lab.CLI(t, "network", "set", box.Name(), "--allow", mirror).OK(t)
	// The reply has no length, so only a reset keeps curl from taking the cut for its end.
	if cut := harness.Must(box.Wait(ctx, downloads[offLimits]))(t); cut.ExitStatus() == 0 {
		t.Errorf("the download that is no longer allowed ended with %+v", cut)
	}
	reachesMirror(t, box)
	if open := box.Info(t).Network.Connections; open == 0 {
		t.Error("the download that is still allowed was closed too")
	}
	lab.CLI(t, "network", "set", box.Name()).OK(t)
	harness.Must(box.Wait(ctx, downloads[mirror]))(t)
	refused(t, curl(t, box, "http://"+mirror+"/hello"), mirror)

	open := lab.Create(t, harness.SWEBench, proto.Spec{Image: lab.image, Network: "bridge"})
	if _, err := open.SetNetwork(ctx, proto.NetworkRequest{}); !errors.Is(err, proto.CodeInvalidRequest) {
		t.Errorf("rules for a sandbox on the bridge gave %v", err)
	}
	harness.Must(open.Delete(ctx))(t)
}

func (lab *networkLab) testService(t *testing.T) {
	db := lab.create(t, proto.Spec{Command: []string{"python3", "-m", "http.server", "--bind", "127.0.0.1", "-d", "/workspace", "8000"}})
	db.Sh(t, "head -c 16M /dev/urandom > /workspace/rows")
	want := db.Sh(t, "sha256sum < /workspace/rows")
	box := lab.create(t, proto.Spec{Allow: []string{"db:5432=sandbox/" + db.Name() + ":8000"}})
	for _, disturb := range []func(){
		func() {},
		func() { lab.Docker(t, "kill", db.Container(t)) },
		func() { harness.Must(db.Rebuild(harness.Context(t), proto.RebuildRequest{}))(t) },
	} {
		disturb()
		harness.Eventually(t, "the service", func() error {
			result := box.Do(t, proto.ExecRequest{Script: "curl -sSf http://db:5432/rows | sha256sum"})
			return agentWant(result.Stdout == want, "got %+v", result)
		})
	}
	harness.Must(db.Stop(harness.Context(t)))(t)
	agentSays(t, curl(t, box, "http://db:5432/rows").Message, "db:5432 could not be reached", "stopped")
}

const networkFlood = `
import socket, sys
held = []
for i in range(400):
    s = socket.socket()
    s.setblocking(False)
    s.connect_ex((socket.gethostbyname("mirror.example.com") if i == 0 else held[0].getpeername()[0], 80))
    held.append(s)
for i in range(1500):
    try:
        socket.gethostbyname(f"refused-{i}.example.com")
    except OSError:
        pass
print("flooded", flush=True)
sys.stdin.read()
`

func (lab *networkLab) testFlood(t *testing.T) {
	box := lab.create(t, proto.Spec{Allow: []string{mirror}, Limits: proto.Limits{Memory: 48 << 20, PIDs: 48}})
	neighbour := lab.create(t, proto.Spec{Allow: []string{mirror}})
	ctx := harness.Context(t)
	flood := harness.Must(box.Detach(ctx, proto.ExecRequest{Argv: []string{"python3", "-c", "input()" + networkFlood}, OpenStdin: true}))(t).ID
	storm := harness.Must(box.Detach(ctx, proto.ExecRequest{Script: "(while :; do sleep 600 & done); sleep 600 & echo full; wait"}))(t).ID
	harness.Must(box.Expect(ctx, storm, proto.ExpectRequest{Patterns: []string{"full"}, Timeout: agentLong}))(t)
	harness.Check(t, box.SendInput(ctx, flood, proto.InputRequest{Data: "\n"}))
	if reply := harness.Must(box.Expect(ctx, flood, proto.ExpectRequest{Patterns: []string{"flooded"}, Timeout: agentLong}))(t); reply.Pattern == nil {
		t.Fatalf("the flood ended with %+v", harness.Must(box.Wait(ctx, flood))(t))
	}
	harness.Must(box.Kill(ctx, storm, proto.KillRequest{}))(t)

	if status := box.Info(t); status.Network.Connections != 20 || status.Restarts != 0 {
		t.Errorf("%d connections are open after %d restarts, want half of the 40 streams of 48 MiB", status.Network.Connections, status.Restarts)
	}
	stream := harness.Must(box.Stream(ctx, proto.ExecRequest{Argv: []string{"true"}}))(t)
	defer stream.Close()
	harness.Must(stream.Copy(nil, nil))(t)
	reachesMirror(t, neighbour)
	if entries := harness.Must(box.NetworkLog(ctx))(t); len(entries) > 1001 || networkEntry(t, box, proto.OtherDestinations, proto.NetworkDenied).Count < 500 {
		t.Errorf("the log has %d entries", len(entries))
	}
	harness.Must(box.Kill(ctx, flood, proto.KillRequest{}))(t)
	harness.Eventually(t, "the network after the flood", func() error {
		result := curl(t, box, "http://"+mirror+"/hello")
		return agentWant(result.Stdout == "hello\n", "got %+v", result)
	})
}

func (lab *networkLab) testSharedNetwork(t *testing.T) {
	owner := lab.create(t, proto.Spec{Network: "bridge", Command: []string{"python3", "-m", "http.server", "8000"}})
	guest := lab.create(t, proto.Spec{Network: "container:" + owner.Container(t)})
	for _, disturb := range []func(){
		func() { lab.Docker(t, "kill", owner.Container(t)) },
		func() { harness.Must(owner.Rebuild(harness.Context(t), proto.RebuildRequest{}))(t) },
	} {
		container, started := owner.Container(t), lab.Inspect(t, owner.Container(t)).State.StartedAt
		disturb()
		harness.Eventually(t, "its owner's return", func() error {
			state := lab.Inspect(t, container).State
			return agentWant(state.Running && state.StartedAt != started, "it is %s", state.Status)
		})
		status := guest.Await(t, "the lost network", func(s *proto.Sandbox) bool {
			return s.StateReason != nil && s.StateReason.Code == proto.ReasonNetworkLost
		})
		command, _, _ := strings.Cut(status.Hint, " # ")
		for step := range strings.SplitSeq(command, " && ") {
			lab.CLI(t, strings.Fields(step)[1:]...).OK(t)
		}
		harness.Eventually(t, "the owner's server", func() error {
			return agentWant(curl(t, guest, "http://127.0.0.1:8000").ExitStatus() == 0 && guest.Info(t).Health == proto.Healthy, "it is not back")
		})
	}
}

func (lab *networkLab) testStarts(t *testing.T) {
	// The main command tries once, so a line shows that the network was there before it.
	main := "curl -sS http://" + mirror + "/hello >> /workspace/starts || echo failed >> /workspace/starts; exec sleep infinity"
	box := lab.create(t, proto.Spec{Allow: []string{"*.example.com"}, Command: []string{"sh", "-c", main}})
	ctx := harness.Context(t)
	harness.Must(box.SetNetwork(ctx, proto.NetworkRequest{Allow: []string{mirror}}))(t)
	container, starts := box.Container(t), 1
	awaitStarts := func(after string) {
		t.Helper()
		var got string
		harness.Eventually(t, "the main command after "+after, func() error {
			result, err := box.Exec(ctx, proto.ExecRequest{Argv: []string{"cat", "/workspace/starts"}})
			if err != nil {
				return err
			}
			got = result.Stdout
			return agentWant(strings.Count(got, "\n") >= starts, "it wrote %q", got)
		})
		if got != strings.Repeat("hello\n", starts) {
			t.Fatalf("after %s, the main command has written %q", after, got)
		}
		reachesMirror(t, box)
	}
	awaitStarts("the create")
	for _, start := range []struct {
		name  string
		cause func()
	}{
		{"a crash", func() { lab.Docker(t, "kill", container) }},
		{"a stop", func() { harness.Must(box.Stop(ctx))(t); harness.Must(box.Start(ctx))(t) }},
		{"a rebuild", func() { harness.Must(box.Rebuild(ctx, proto.RebuildRequest{}))(t) }},
		{"a restart with no supervisor and then no store", func() {
			lab.Kill()
			lab.Docker(t, "restart", container)
			harness.Check(t, os.Rename(filepath.Join(lab.StateDir, "lifecycle.db"), filepath.Join(lab.StateDir, "lost")))
			_ = os.Remove(filepath.Join(lab.StateDir, "lifecycle.db-wal"))
			lab.Start(t)
		}},
	} {
		start.cause()
		starts++
		awaitStarts(start.name)
	}

	waiting := harness.Must(box.Detach(ctx, proto.ExecRequest{Script: "while [ ! -e /tmp/go ]; do sleep 0.05; done; curl -sS http://" + mirror + "; status=$?; touch /tmp/tried; exit $status"}))(t)
	lab.Kill()
	lab.Docker(t, "exec", container, "sh", "-c", "touch /tmp/go; while [ ! -e /tmp/tried ]; do sleep 0.05; done")
	lab.Start(t)
	if result := harness.Must(box.Wait(ctx, waiting.ID))(t); result.ExitStatus() == 0 || result.Fault != proto.FaultInfrastructure || !strings.Contains(result.Message, "the supervisor was away") {
		t.Errorf("with the supervisor away, got %+v", result)
	}
	if status := box.Info(t); status.Fault != proto.FaultInfrastructure || status.Cause != proto.CauseSupervisorAway {
		t.Errorf("its fault is %s, with the cause %s", status.Fault, status.Cause)
	}
	awaitStarts("the supervisor's return")
	harness.Eventually(t, "no helper to be left", func() error {
		left := lab.Docker(t, "ps", "--all", "--quiet", "--filter", "label=bulkhead.helper")
		return agentWant(strings.TrimSpace(left) == "", "there is %s", left)
	})
}

func (lab *networkLab) testProxy(t *testing.T) {
	harness.Check(t, os.WriteFile(lab.seccomp, []byte(noNetfilter), 0o644))
	lab.host.StopEngine(t)
	lab.host.StartEngine(t)
	box := lab.create(t, proto.Spec{Allow: []string{mirror}})
	status := box.Info(t)
	if status.Network == nil || status.Network.Mode != proto.NetworkProxy || status.Network.Isolation != proto.IsolationLoopback {
		t.Fatalf("its status has %+v", status.Network)
	}
	agentSays(t, lab.CLI(t, "status", box.Name()).OK(t), "HTTP_PROXY", "nftables")
	everyToolObeysTheRules(t, box)
	if result := box.Run(t, "env", "-i", "/usr/bin/curl", "-sS", "http://"+harness.PublicAddress.String()); result.ExitStatus() == 0 {
		t.Error("a program that ignores the proxy got out")
	}
}
