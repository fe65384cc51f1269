package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

const (
	accessFull     = "full-0123456789abcdef"
	accessReadOnly = "look-0123456789abcdef"
	accessRock     = "/apis/envs/sandbox/v1"
)

// accessCertificate writes a certificate for loopback and its key into one file, and returns what trusts it.
func accessCertificate(t *testing.T, file string) *tls.Config {
	t.Helper()
	key := harness.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	template := &x509.Certificate{NotAfter: time.Now().AddDate(1, 0, 0), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: harness.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))(t)})
	private := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: harness.Must(x509.MarshalPKCS8PrivateKey(key))(t)})
	harness.Check(t, os.WriteFile(file, slices.Concat(certificate, private), 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return &tls.Config{RootCAs: roots}
}

// An accessRequest is one that would work with full access.
type accessRequest struct {
	method, path, body string
	// changes is true where a read-only token must be forbidden. ROCK refuses some other
	// requests for their own reasons first, and the sandbox's history is the witness for those.
	changes bool
}

func accessRequests(box string) []accessRequest {
	var requests []accessRequest
	for _, route := range proto.Routes() {
		path := "/v1/sandboxes/" + box + route.Fill("80")
		if route.Scope == proto.ScopeSupervisor {
			path = "/v1" + route.Fill("80")
		}
		if route.Kind == proto.CallFile {
			path += "?path=marker"
		}
		requests = append(requests, accessRequest{route.Method, path, "{}", !route.ReadOnly})
	}
	body := fmt.Sprintf(`{"sandbox_id":%q,"image":"absent","command":"rm marker","session":"s","path":"/workspace/marker","content":"x"}`, box)
	for path := range strings.FieldsSeq("/start /start_async /stop /execute /create_session /close_session /write_file") {
		requests = append(requests, accessRequest{"POST", accessRock + strings.Replace(path, "BOX", box, 1), body, true})
	}
	for path := range strings.FieldsSeq("/delete /restart /sandboxes/BOX/restart /run_in_session /read_file") {
		requests = append(requests, accessRequest{"POST", accessRock + strings.Replace(path, "BOX", box, 1), body, false})
	}
	for path := range strings.FieldsSeq("/get_status /is_alive /sandboxes /get_sandbox_statistics /get_token /sandboxes/BOX/proxy /absent") {
		requests = append(requests, accessRequest{"GET", accessRock + strings.Replace(path, "BOX", box, 1) + "?sandbox_id=" + box, "", false})
	}
	form := fmt.Sprintf("--b\r\n%[1]s\"sandbox_id\"\r\n\r\n%[2]s\r\n--b\r\n%[1]s\"target_path\"\r\n\r\n/workspace/marker\r\n--b\r\n%[1]s\"file\"; filename=\"f\"\r\n\r\nx\r\n--b--\r\n",
		"Content-Disposition: form-data; name=", box)
	return append(requests,
		accessRequest{"POST", accessRock + "/upload", form, true},
		accessRequest{"POST", accessRock + "/upload", "refused unread, so that it takes no room on the host", true},
		accessRequest{"GET", "/metrics", "", false},
		accessRequest{"GET", "/v1/sandboxes/absent", "", false},
		accessRequest{"GET", "/absent", "", false},
	)
}

func TestAccess(t *testing.T) {
	t.Parallel()
	dir := harness.Dir(t)
	certificate, tokens := filepath.Join(dir, "tls.pem"), filepath.Join(dir, "tokens")
	trust := accessCertificate(t, certificate)
	harness.Check(t, os.WriteFile(tokens, []byte("# dashboards\r\n"+accessReadOnly+"\r\n"), 0o600))
	sup := harness.StartSupervisor(t, harness.Options{
		Flags: []string{"--listen", "tcp://127.0.0.1:0"}, Env: []string{"BULKHEAD_TOKEN=" + accessFull},
		Config: fmt.Sprintf("tls_cert = %[1]q\ntls_key = %[1]q\nread_only_token_file = %q\n", certificate, tokens),
	})
	address := regexp.MustCompile(`https://127\.0\.0\.1:\d+`).FindString(sup.Log())
	box := sup.Create(t, harness.Busybox, proto.Spec{Env: map[string]string{"KEY": "sandbox-secret"}})
	box.Sh(t, "echo intact > marker")
	remote := func(token string) *client.Sandbox {
		c := harness.Must(client.New(address, client.WithTLS(trust), client.WithToken(token), harness.Checked()))(t)
		t.Cleanup(c.Close)
		return c.Sandbox(box.Name())
	}
	web := &http.Client{Transport: &http.Transport{TLSClientConfig: trust}}
	defer web.CloseIdleConnections()
	send := func(r accessRequest, token string) (int, []byte) {
		req := harness.Must(http.NewRequestWithContext(harness.Context(t), r.method, address+r.path, strings.NewReader(r.body)))(t)
		req.Header = http.Header{
			"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"MDEyMzQ1Njc4OWFiY2RlZg=="},
			"Content-Type": {"multipart/form-data; boundary=b"},
		}
		if header := "Authorization"; token != "" {
			if strings.HasPrefix(r.path, accessRock) {
				header = "XRL-" + header
			}
			req.Header.Set(header, "Bearer "+token)
		}
		resp, err := web.Do(req)
		harness.Check(t, err)
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return resp.StatusCode, body
	}
	calls := func() []proto.Call { return harness.Must(box.History(harness.Context(t), proto.TimelineQuery{}))(t) }
	tunnel := accessRequest{"GET", accessRock + "/sandboxes/" + box.Name() + "/portforward?port=8080", "", true}

	t.Run("no token gets nothing", func(t *testing.T) {
		before := len(calls())
		for _, r := range append(accessRequests(box.Name()), tunnel) {
			for _, token := range []string{"", accessFull[1:], accessFull + "x"} {
				if status, body := send(r, token); status != http.StatusUnauthorized || bytes.Contains(body, []byte(box.Name())) {
					t.Errorf("%s %s with %q: %d %s", r.method, r.path, token, status, body)
				}
			}
		}
		if after := calls(); len(after) != before {
			t.Errorf("the sandbox got %+v", after[before:])
		}
	})

	t.Run("a read-only token changes nothing", func(t *testing.T) {
		before := len(calls())
		for _, r := range accessRequests(box.Name()) {
			status, body := send(r, accessReadOnly)
			if (status == http.StatusForbidden) != r.changes || status == http.StatusUnauthorized || bytes.Contains(body, []byte("sandbox-secret")) {
				t.Errorf("%s %s: %d %.300s", r.method, r.path, status, body)
			}
		}
		send(tunnel, accessReadOnly) // ROCK refuses within the WebSocket, so history is the witness
		for _, call := range calls()[before:] {
			i := slices.IndexFunc(proto.Routes(), func(r proto.Route) bool { return r.Name == call.Route })
			if !proto.Routes()[i].ReadOnly || call.Caller != "127.0.0.1, read-only" {
				t.Errorf("the sandbox got %+v", call)
			}
		}
		if _, err := remote(accessReadOnly).History(harness.Context(t), proto.TimelineQuery{WithSecrets: true}); !errors.Is(err, proto.CodeForbidden) {
			t.Errorf("with secrets: got %v", err)
		}
		harness.Must(box.Stop(harness.Context(t)))(t)
		for _, path := range []string{"/delete", "/restart"} {
			if status, body := send(accessRequest{method: "POST", path: accessRock + path, body: `{"sandbox_id":"` + box.Name() + `"}`}, accessReadOnly); status != http.StatusForbidden {
				t.Errorf("%s of a stopped sandbox: %d %s", path, status, body)
			}
		}
		harness.Must(box.Start(harness.Context(t)))(t)
		all := harness.Must(sup.Client.Sandboxes(harness.Context(t), proto.SandboxQuery{All: true}))(t)
		if len(all) != 1 || box.Sh(t, "cat marker") != "intact\n" {
			t.Errorf("there are %+v", all)
		}
	})

	t.Run("a full token works over TLS, and appears nowhere", func(t *testing.T) {
		cli := sup.Command(t, "exec", box.Name(), "--", "env")
		cli.Env = append(cli.Env, "BULKHEAD_HOST="+address, "BULKHEAD_TOKEN="+accessFull, "SSL_CERT_FILE="+certificate)
		seen := harness.Run(t, cli).OK(t)
		if all := calls(); !strings.Contains(seen, "KEY=") || all[len(all)-1].Caller != "cli (127.0.0.1)" {
			t.Errorf("got %q and %+v", seen, all[len(all)-1])
		}
		seen += sup.CLI(t, "history", box.Name(), "--export", "-", "--with-secrets").OK(t) + sup.CLI(t, "log", "search", box.Name(), "--raw").Stdout + sup.Log()
		if strings.Contains(seen, accessFull) || strings.Contains(seen, accessReadOnly) {
			t.Errorf("a token shows in:\n%s", seen)
		}
		plain := harness.Must(client.New(strings.Replace(address, "https", "tcp", 1), client.WithToken(accessFull)))(t)
		if _, err := plain.Health(harness.Context(t)); err == nil {
			t.Error("the TLS listener answers plain HTTP")
		}
	})
}
