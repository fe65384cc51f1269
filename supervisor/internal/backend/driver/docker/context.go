package docker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/cli/cli/config"
	"github.com/moby/moby/client"
	"github.com/opencontainers/go-digest"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	contextVariable = "DOCKER_CONTEXT"
	defaultContext  = "default"
)

// A dockerContext is a named engine in the settings of Docker's CLI. The zero value stands for DOCKER_HOST or the default socket.
type dockerContext struct {
	name, host string
	// ignored is true if its engine is not on this host, and so could not mount the agent.
	ignored bool
}

// connect finds the engine as Docker's CLI does: by DOCKER_HOST, then DOCKER_CONTEXT, then `docker context use`.
func connect() (*client.Client, dockerContext, error) {
	chosen, err := chooseContext(os.Getenv, config.Dir(), config.LoadDefaultConfigFile(io.Discard).CurrentContext)
	if err != nil {
		return nil, chosen, err
	}
	options := []client.Opt{client.FromEnv}
	if chosen.name != "" && !chosen.ignored {
		options = []client.Opt{client.WithHost(chosen.host), client.WithAPIVersionFromEnv()}
	}
	engine, err := client.New(options...)
	if err != nil {
		return nil, chosen, proto.CodeInvalidRequest.Errorf("cannot use the Docker settings in the environment: %w", err).
			WithHint("set DOCKER_HOST to an address such as unix:///var/run/docker.sock")
	}
	return engine, chosen, nil
}

func chooseContext(getenv func(string) string, configDir, current string) (dockerContext, error) {
	name := cmp.Or(getenv(contextVariable), current, defaultContext)
	if getenv(client.EnvOverrideHost) != "" || name == defaultContext {
		return dockerContext{}, nil
	}
	var meta struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	text, err := os.ReadFile(filepath.Join(configDir, "contexts", "meta", digest.FromString(name).Encoded(), "meta.json"))
	if err == nil {
		err = json.Unmarshal(text, &meta)
	}
	if err != nil {
		return dockerContext{}, proto.CodeInvalidRequest.Errorf("cannot read the Docker context %q: %w", name, err).
			WithHint("choose one of `docker context ls` with `docker context use`, or set DOCKER_HOST")
	}
	host := meta.Endpoints.Docker.Host
	return dockerContext{name: name, host: host, ignored: !strings.HasPrefix(host, "unix://")}, nil
}

// note follows the engine's address in a message.
func (c dockerContext) note() string {
	switch {
	case c.name == "":
		return ""
	case c.ignored:
		return fmt.Sprintf(" (the Docker context %s is ignored, since %s is not a socket of this host)", c.name, c.host)
	}
	return " (the Docker context " + c.name + ")"
}
