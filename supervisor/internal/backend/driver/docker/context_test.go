package docker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestContextsAreChosenInTheOrderOfDockersCLI(t *testing.T) {
	dir := t.TempDir()
	for name, host := range map[string]string{"one": "unix:///one.sock", "two": "unix:///two.sock", "far": "ssh://far.example"} {
		meta := filepath.Join(dir, "contexts", "meta", digest.FromString(name).Encoded())
		text := fmt.Appendf(nil, `{"Name":%q,"Endpoints":{"docker":{"Host":%q}}}`, name, host)
		if err := errors.Join(os.MkdirAll(meta, 0o700), os.WriteFile(filepath.Join(meta, "meta.json"), text, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		host, variable, current string
		want                    dockerContext
	}{
		{},
		{current: "one", want: dockerContext{name: "one", host: "unix:///one.sock"}},
		{variable: "two", current: "one", want: dockerContext{name: "two", host: "unix:///two.sock"}},
		{variable: "default", current: "one"},
		{host: "unix:///own.sock", variable: "two", current: "absent"},
		{current: "far", want: dockerContext{name: "far", host: "ssh://far.example", ignored: true}},
	} {
		env := map[string]string{"DOCKER_HOST": c.host, contextVariable: c.variable}
		if got, err := chooseContext(func(name string) string { return env[name] }, dir, c.current); got != c.want || err != nil {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
	if _, err := chooseContext(func(string) string { return "" }, dir, "absent"); !errors.Is(err, proto.CodeInvalidRequest) {
		t.Errorf("a context that is gone gives %v", err)
	}
}
