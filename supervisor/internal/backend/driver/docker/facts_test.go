package docker

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/system"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestTheRemappedRootIsReadFromTheEnginesDirectory(t *testing.T) {
	info := system.Info{DockerRootDir: "/var/lib/docker/200000.300000"}
	if f := factsOf(info, nil); f.mapsUsers() {
		t.Errorf("an engine without userns-remap has %+v", f.Remap)
	}
	info.SecurityOptions = []string{"name=seccomp,profile=builtin", "name=userns"}
	if f := factsOf(info, nil); f.Remap != (owner{200000, 300000}) {
		t.Errorf("got %+v", f.Remap)
	}
}

func TestAnArchiveGetsTheContainersIDs(t *testing.T) {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for _, id := range []int{200000, 201000, 65534} {
		_ = out.WriteHeader(&tar.Header{Name: "file", Uid: id, Gid: id + 1, Size: 2})
		_, _ = out.Write([]byte("hi"))
	}
	_ = out.Close()
	var got string
	for in := tar.NewReader(owner{200000, 200000}.unmapped(io.NopCloser(&archive))); ; {
		header, err := in.Next()
		if err != nil {
			break
		}
		content, _ := io.ReadAll(in)
		got += fmt.Sprintf("%d:%d %s, ", header.Uid, header.Gid, content)
	}
	if want := "0:1 hi, 1000:1001 hi, 65534:65535 hi, "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestGVisorsFlagsAreReadAsRunscReadsThem(t *testing.T) {
	for args, missing := range map[string]string{
		"--host-uds=open --overlay2=none":                      "",
		"-host-uds all --overlay2 none":                        "",
		"--host-uds=create --overlay2=none":                    "--host-uds=open",
		"--host-uds=open --overlay2=none --overlay2=root:self": "--overlay2=none",
		"": "--host-uds=open and --overlay2=none",
	} {
		f := factsOf(system.Info{DefaultRuntime: "safe", Runtimes: map[string]system.RuntimeWithStatus{
			"safe": {Runtime: system.Runtime{Path: "/opt/runsc", Args: strings.Fields(args)}},
		}}, nil)
		chosen, err := f.runtime("")
		if !chosen.gVisor || (err == nil) != (missing == "") || err != nil && !strings.Contains(proto.ErrorOf(err).Hint, "add "+missing+" to") {
			t.Errorf("%q gave %+v and %+v", args, chosen, proto.ErrorOf(err))
		}
	}
}

func TestGVisorsLimitsComeBackFromItsCgroup(t *testing.T) {
	r := runtime{gVisor: true}
	for _, limits := range []proto.Limits{{}, {Memory: 16 << 20}, {PIDs: 32, CPUs: 0.5}, {Memory: 2 << 30, PIDs: 1024}} {
		if got := r.inside(r.onHost(limits)); got != limits {
			t.Errorf("%+v came back as %+v", limits, got)
		}
	}
}

// Podman 4 returns every volume that has any one of a filter's labels.
func TestADeleteChecksWhatTheFilterReturned(t *testing.T) {
	var removed []string
	d := driverFor(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case strings.HasSuffix(r.URL.Path, "/volumes"):
			fmt.Fprint(w, `{"Volumes": [{"Name": "own", "Labels": {"bulkhead.namespace": "ns", "bulkhead.sandbox": "box"}},
				{"Name": "neighbour", "Labels": {"bulkhead.namespace": "ns", "bulkhead.sandbox": "other"}},
				{"Name": "namesake", "Labels": {"bulkhead.namespace": "other", "bulkhead.sandbox": "box"}}, {"Name": "stranger"}]}`)
		case strings.Contains(r.URL.Path, "/volumes/"):
			removed = append(removed, path.Base(r.URL.Path))
		}
	})
	if err := d.RemoveVolume(t.Context(), "box"); err != nil || fmt.Sprint(removed) != "[own]" {
		t.Errorf("removed %v, and got %v", removed, err)
	}
}
