package docker

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// driverFor returns a driver whose engine is a handler, for engines that a test host cannot be.
func driverFor(t *testing.T, engine http.HandlerFunc) *Driver {
	server := httptest.NewServer(engine)
	t.Cleanup(server.Close)
	t.Setenv("DOCKER_HOST", "tcp://"+server.Listener.Addr().String())
	t.Setenv("DOCKER_API_VERSION", "1.41")
	dir := t.TempDir()
	// An agent that is its own copy is up to date, whatever it holds.
	agent := filepath.Join(dir, "agent", "bulkhead-agent")
	if err := os.MkdirAll(filepath.Dir(agent), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(agent, nil, 0o700); err != nil {
		t.Fatal(err)
	}
	d, err := New(Options{Namespace: "ns", AgentBinary: agent, StateDir: dir, RunDir: dir})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func TestOnlyAnEngineWithoutQuotasTurnsThemOff(t *testing.T) {
	for hasQuotas, want := range map[bool]string{
		true:  "[bad:1048576 bad: good:1048576 next:1048576]",
		false: "[bad:1048576 bad: good:1048576 good: next:]",
	} {
		var asked []string
		d := driverFor(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			var request container.CreateRequest
			if json.NewDecoder(r.Body).Decode(&request) != nil {
				fmt.Fprint(w, "{}") // The image is being inspected.
				return
			}
			name, size := strings.TrimPrefix(r.URL.Query().Get("name"), "bulkhead.ns."), request.HostConfig.StorageOpt["size"]
			asked = append(asked, name+":"+size)
			switch {
			case name == "bad":
				w.WriteHeader(http.StatusBadRequest)
				fmt.Fprint(w, `{"message": "bind source path does not exist: /srv/quota"}`)
			case size != "" && !hasQuotas:
				w.WriteHeader(http.StatusInternalServerError)
				fmt.Fprint(w, `{"message": "--storage-opt is supported only for overlay over xfs with 'pquota' mount option"}`)
			default:
				fmt.Fprint(w, `{"Id": "id"}`)
			}
		})
		for _, name := range []string{"bad", "good", "next"} {
			_, err := d.Create(t.Context(), driver.Settings{Spec: proto.Spec{Name: name, Image: "image", Limits: proto.Limits{Disk: 1 << 20}}})
			if (err != nil) != (name == "bad") {
				t.Errorf("creating %s gave %v", name, err)
			}
		}
		if got := fmt.Sprint(asked); got != want {
			t.Errorf("an engine with quotas %v was asked for %s, want %s", hasQuotas, got, want)
		}
	}
}
