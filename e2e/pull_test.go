package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// A pullRegistry serves one image, tagged 1, to the user me. It holds back half of the layer until release is closed.
type pullRegistry struct {
	manifest, config, layer []byte
	release                 chan struct{}
}

func pullDigest(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

func newPullRegistry(t *testing.T) *pullRegistry {
	// Random content makes a layer that no engine has yet, and that stays large.
	var plain, packed bytes.Buffer
	files := tar.NewWriter(&plain)
	harness.Check(t, files.WriteHeader(&tar.Header{Name: "pulled", Mode: 0o644, Size: 2 << 20}))
	harness.Must(io.CopyN(files, rand.Reader, 2<<20))(t)
	harness.Check(t, files.Close())
	zip := gzip.NewWriter(&packed)
	harness.Must(zip.Write(plain.Bytes()))(t)
	harness.Check(t, zip.Close())

	r := &pullRegistry{layer: packed.Bytes(), release: make(chan struct{})}
	r.config = fmt.Appendf(nil, `{"os":"linux","architecture":%q,"config":{},"rootfs":{"type":"layers","diff_ids":[%q]}}`, runtime.GOARCH, pullDigest(plain.Bytes()))
	r.manifest = fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",
		"config":{"mediaType":"application/vnd.oci.image.config.v1+json","digest":%q,"size":%d},
		"layers":[{"mediaType":"application/vnd.oci.image.layer.v1.tar+gzip","digest":%q,"size":%d}]}`,
		pullDigest(r.config), len(r.config), pullDigest(r.layer), len(r.layer))
	return r
}

func (r *pullRegistry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if user, password, _ := req.BasicAuth(); user != "me" || password != "hunter2" {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		http.Error(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`, http.StatusUnauthorized)
		return
	}
	switch path.Base(req.URL.Path) {
	case "1", pullDigest(r.manifest):
		w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		_, _ = w.Write(r.manifest)
	case pullDigest(r.config):
		_, _ = w.Write(r.config)
	case pullDigest(r.layer):
		w.Header().Set("Content-Length", strconv.Itoa(len(r.layer)))
		half := len(r.layer) / 2
		_, _ = w.Write(r.layer[:half])
		select {
		case <-r.release:
			_, _ = w.Write(r.layer[half:])
		case <-req.Context().Done():
		}
	default:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusNotFound)
		_, _ = io.WriteString(w, `{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}`)
	}
}

func TestPull(t *testing.T) {
	t.Parallel()
	registry := newPullRegistry(t)
	server := httptest.NewServer(registry)
	defer server.Close()
	defer server.CloseClientConnections()
	host, home := server.Listener.Addr().String(), harness.Dir(t)
	repository := host + "/" + harness.Name("pulled")
	sup := harness.StartSupervisor(t, harness.Options{Env: []string{"DOCKER_CONFIG=" + home}})

	wantRefusal := func(image string, code proto.Code, hint string) {
		t.Helper()
		_, err := sup.Client.Create(harness.Context(t), proto.Spec{Name: "box", Image: image, Network: proto.NetworkNone})
		if !errors.Is(err, code) || !strings.Contains(err.Error(), image) || !strings.Contains(proto.ErrorOf(err).Hint, hint) {
			t.Errorf("%s: want %s with the hint %q, got %#v", image, code, hint, proto.ErrorOf(err))
		}
		if left := sup.Docker(t, "volume", "ls", "-q", "--filter", "label=bulkhead.namespace="+sup.Namespace); left != "" {
			t.Errorf("%s left behind: %s", image, left)
		}
	}
	wantRefusal("127.0.0.1:1/absent:1", proto.CodePullFailed, "can reach 127.0.0.1:1")
	wantRefusal(repository+":1", proto.CodePullFailed, "docker login "+host)

	login := fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, host, base64.StdEncoding.EncodeToString([]byte("me:hunter2")))
	harness.Check(t, os.WriteFile(filepath.Join(home, "config.json"), []byte(login), 0o600))
	wantRefusal(repository+":2", proto.CodeImageNotFound, "check the name and tag")

	spec := proto.Spec{Name: "box", Image: repository + ":1", Network: proto.NetworkNone}
	operation := harness.Must(sup.Client.Create(harness.Context(t), spec, client.NoWait()))(t)
	progress := " of 2"
	if sup.IsPodman(t) {
		progress = "pulling " + repository // It tells a size only while bytes arrive.
	}
	harness.Eventually(t, "the pull's progress", func() error {
		if now := harness.Must(sup.Client.Operation(harness.Context(t), operation.ID, 0))(t); !strings.Contains(now.Progress, progress) {
			return fmt.Errorf("%+v", now)
		}
		return nil
	})
	box := sup.Sandbox(t, "box")
	if status := box.Info(t); status.State != proto.StatePending || status.StateReason.Code != proto.ReasonPulling {
		t.Errorf("while pulling it is %s: %+v", status.State, status.StateReason)
	}
	close(registry.release)
	box.AwaitState(t, proto.StateRunning)
	harness.Must(box.StatFile(harness.Context(t), proto.FileQuery{Path: "/pulled"}))(t)
}
