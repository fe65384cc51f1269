package hosts

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

const (
	// registryAddress is that of Debian's docker-registry. The engine pulls through frontAddress, which adds faults.
	registryAddress, frontAddress = "127.0.0.1:5000", "127.0.0.1:5001"
	registryUser, password        = "me", "hunter2"
	// passwordHash is bcrypt's.
	passwordHash = "$2y$04$abcdefghijklmnopqrstuuV3duMsC0HpUex6N9qapiuOHHWkwRXVm"
	layerSize    = 4 << 20
)

// A registry is a real one on a host's loopback, and a supervisor that pulls from it.
type registry struct {
	host      *harness.Host
	sup       *harness.Supervisor
	transport *http.Transport
	// pushers and pullers are the settings of Docker's CLI for the test and for the supervisor.
	pushers, pullers string
	// resume lets the second half of the layer of the repository "slow" through.
	resume chan struct{}
}

func TestRegistry(t *testing.T) {
	for _, engine := range []rig.PackagedEngine{rig.Docker26, rig.Docker26Containerd} {
		t.Run(engine.Name, func(t *testing.T) {
			r := startRegistry(t, harness.StartHostWith(t, engine))
			t.Run("credentials", r.credentials)
			t.Run("refusals", r.refusals)
			t.Run("progress", r.progress)
			t.Run("stall", r.stall)
		})
	}
}

func startRegistry(t *testing.T, host *harness.Host) *registry {
	dir := harness.Dir(t)
	r := &registry{
		host: host, transport: &http.Transport{DialContext: host.Machine.Dial},
		pushers: harness.Dir(t), pullers: harness.Dir(t), resume: make(chan struct{}),
	}
	t.Cleanup(r.transport.CloseIdleConnections)
	config := fmt.Sprintf(`{version: 0.1, log: {level: warn}, storage: {filesystem: {rootdirectory: %[1]s/data}}, http: {addr: %[2]q},
auth: {htpasswd: {realm: test, path: %[1]s/users}}}`, dir, registryAddress)
	harness.Check(t, os.WriteFile(filepath.Join(dir, "config.yml"), []byte(config), 0o600))
	harness.Check(t, os.WriteFile(filepath.Join(dir, "users"), []byte(registryUser+":"+passwordHash+"\n"), 0o600))
	host.StartPackaged(t, "docker-registry", "serve", filepath.Join(dir, "config.yml"))
	harness.Eventually(t, "the registry", func() error {
		if out := r.logIn(t, r.pushers, registryAddress); out.Code != 0 {
			return errors.New(out.String())
		}
		return nil
	})

	listener, front := harness.Must(host.Machine.Listen(t.Context(), frontAddress))(t), &http.Server{Handler: r.front()}
	go func() { _ = front.Serve(listener) }()
	t.Cleanup(func() { _ = front.Close() })
	r.sup = harness.StartSupervisor(t, harness.Options{Host: host, Env: []string{"DOCKER_CONFIG=" + r.pullers}})
	return r
}

func (r *registry) logIn(t *testing.T, settings, address string) harness.Output {
	return r.host.TryDocker(t, "--config", settings, "login", "--username", registryUser, "--password", password, address)
}

// front passes requests on to the registry, and does to each what the name of its repository says.
func (r *registry) front() http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registryAddress})
	proxy.Transport, proxy.FlushInterval, proxy.ErrorLog = r.transport, -1, log.New(io.Discard, "", 0)
	repository := func(req *http.Request) string {
		name, _, _ := strings.Cut(strings.TrimPrefix(req.URL.Path, "/v2/"), "/")
		return name
	}
	proxy.ModifyResponse = func(reply *http.Response) error {
		if reply.ContentLength < layerSize {
			return nil
		}
		ctx, whole := reply.Request.Context(), reply.Body
		var rest io.Reader = whole
		switch repository(reply.Request) {
		case "slow":
			rest = heldReader{ctx, r.resume, whole}
		case "stalled":
			rest = heldReader{ctx, nil, whole}
		case "damaged":
			rest = io.LimitReader(rand.Reader, reply.ContentLength-layerSize/2)
		}
		reply.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(io.LimitReader(whole, layerSize/2), rest), whole}
		return nil
	}
	bare := map[string]int{"status-a": http.StatusUnauthorized, "status-b": http.StatusForbidden, "status-c": http.StatusTooManyRequests}
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if status, refused := bare[repository(req)]; refused {
			w.WriteHeader(status)
			return
		}
		proxy.ServeHTTP(w, req)
	})
}

// A heldReader gives nothing until it is released.
type heldReader struct {
	ctx      context.Context
	released <-chan struct{}
	source   io.Reader
}

func (h heldReader) Read(p []byte) (int, error) {
	select {
	case <-h.released:
		return h.source.Read(p)
	case <-h.ctx.Done():
		return 0, h.ctx.Err()
	}
}

// push leaves an image in the registry alone, and returns the name to pull it by. Its random content is new to the engine, and stays large.
func (r *registry) push(t *testing.T, repository string) string {
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	harness.Check(t, files.WriteHeader(&tar.Header{Name: "pulled", Mode: 0o644, Size: layerSize}))
	harness.Must(io.CopyN(files, rand.Reader, layerSize))(t)
	harness.Check(t, files.Close())
	pushed := registryAddress + "/" + repository + ":1"
	load := r.host.Raw.Command(harness.Context(t), "import", "-", pushed)
	load.Stdin = &layer
	harness.Run(t, load).OK(t)
	r.host.Docker(t, "--config", r.pushers, "push", pushed)
	r.host.Docker(t, "rmi", pushed)
	return frontAddress + "/" + repository + ":1"
}

// pushForeign gives a repository's image the tag "foreign", for an architecture that no test runs on.
func (r *registry) pushForeign(t *testing.T, repository string) string {
	const listType = "application/vnd.oci.image.index.v1+json"
	call := func(method, tag, body string) *http.Response {
		req := harness.Must(http.NewRequestWithContext(harness.Context(t), method, "http://"+registryAddress+"/v2/"+repository+"/manifests/"+tag, strings.NewReader(body)))(t)
		req.SetBasicAuth(registryUser, password)
		req.Header.Set("Accept", "application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.manifest.v1+json")
		req.Header.Set("Content-Type", listType)
		reply := harness.Must(r.transport.RoundTrip(req))(t)
		if harness.Check(t, reply.Body.Close()); reply.StatusCode/100 != 2 {
			t.Fatalf("%s of %s: %s", method, tag, reply.Status)
		}
		return reply
	}
	image := call(http.MethodHead, "1", "") //nolint:bodyclose // by call
	list := fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q, "manifests": [{"mediaType": %q, "digest": %q, "size": %d, "platform": {"os": "linux", "architecture": "s390x"}}]}`,
		listType, image.Header.Get("Content-Type"), image.Header.Get("Docker-Content-Digest"), image.ContentLength)
	call(http.MethodPut, "foreign", list) //nolint:bodyclose // by call
	return frontAddress + "/" + repository + ":foreign"
}

func pulling(image string) proto.Spec {
	return proto.Spec{Name: harness.Name("box"), Image: image, Network: proto.NetworkNone}
}

func (r *registry) wantRefusal(t *testing.T, image, hint string, codes ...proto.Code) {
	t.Helper()
	spec := pulling(image)
	_, err := r.sup.Client.Create(harness.Context(t), spec)
	if err == nil {
		t.Fatalf("%s was pulled", image)
	}
	refusal := proto.ErrorOf(err)
	if t.Log(refusal.Message); !slices.Contains(codes, refusal.Code) || !strings.Contains(refusal.Message, image) || !strings.Contains(refusal.Hint, hint) {
		t.Errorf("%s: want %s with the hint %q, got %s and %q", image, codes, hint, refusal.Code, refusal.Hint)
	}
	if left := r.host.Docker(t, "volume", "ls", "--quiet", "--filter", "label=bulkhead.sandbox="+spec.Name); left != "" {
		t.Errorf("%s left behind: %s", image, left)
	}
}

func (r *registry) credentials(t *testing.T) {
	image := r.push(t, "private")
	r.wantRefusal(t, image, "docker login "+frontAddress, proto.CodePullFailed)
	wrong := fmt.Sprintf(`{"auths": {%q: {"username": "me", "password": "wrong"}}}`, frontAddress)
	harness.Check(t, os.WriteFile(filepath.Join(r.pullers, "config.json"), []byte(wrong), 0o600))
	r.wantRefusal(t, image, "docker login "+frontAddress, proto.CodePullFailed)

	r.logIn(t, r.pullers, frontAddress).OK(t)
	box := r.sup.Create(t, harness.Image{}, pulling(image))
	if file := harness.Must(box.StatFile(harness.Context(t), proto.FileQuery{Path: "/pulled"}))(t); file.Size != layerSize {
		t.Errorf("the image's file is %+v", file)
	}
}

func (r *registry) refusals(t *testing.T) {
	r.wantRefusal(t, frontAddress+"/private:2", "check the name and tag", proto.CodeImageNotFound)
	r.wantRefusal(t, frontAddress+"/absent:1", "check the name and tag", proto.CodeImageNotFound)
	r.wantRefusal(t, r.pushForeign(t, "private"), "architecture", proto.CodePullFailed, proto.CodeImageNotFound)
	r.wantRefusal(t, frontAddress+"/status-a:1", "docker login", proto.CodePullFailed)
	// The classic image store takes a 403 for a repository that may not exist.
	r.wantRefusal(t, frontAddress+"/status-b:1", "docker login", proto.CodePullFailed, proto.CodeImageNotFound)
	r.wantRefusal(t, frontAddress+"/status-c:1", "limits how often", proto.CodePullFailed)
	r.wantRefusal(t, r.push(t, "damaged"), "damaged layer", proto.CodePullFailed)
	r.wantRefusal(t, "127.0.0.1:1/absent:1", "can reach 127.0.0.1:1", proto.CodePullFailed)
}

func (r *registry) progress(t *testing.T) {
	spec := pulling(r.push(t, "slow"))
	operation := harness.Must(r.sup.Client.Create(harness.Context(t), spec, client.NoWait()))(t)
	harness.Eventually(t, "the pull's progress", func() error {
		if now := harness.Must(r.sup.Client.Operation(harness.Context(t), operation.ID, 0))(t); !strings.Contains(now.Progress, " of 4") {
			return fmt.Errorf("%+v", now)
		}
		return nil
	})
	close(r.resume)
	r.sup.Sandbox(t, spec.Name).AwaitState(t, proto.StateRunning)
}

func (r *registry) stall(t *testing.T) {
	image := r.push(t, "stalled")
	r.sup.Options.Config = "[lifecycle]\npending_deadline = '5s'\n"
	r.sup.Restart(t)
	r.wantRefusal(t, image, "check the engine and the network", proto.CodeDeadline)
}
