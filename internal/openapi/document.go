// Package openapi makes proto/openapi.yaml from proto's routes, types and comments,
// so that the description cannot drift from the code.
package openapi

//go:generate go run ./gen ../../proto

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const overview = `An agent serves its routes under /v1. A supervisor serves its own there, and each
agent's under /v1/sandboxes/{sandbox}. Both listen on unix sockets, and on TCP with a token.

A list is an array, but logs, exports and what is followed have one object per line; skip blank
lines. A time is RFC 3339, a duration is whole milliseconds, and a size is bytes. A status of
400 or more carries an ErrorReply. A command that ran and failed is a result, not an error.

A later release may add routes, fields and enum values, so ignore those that you do not
know. A request with an unknown field or parameter is refused. X-Request-Id, sent or made
up, is echoed, and ties a request to its history entry, log lines and events.
`

type document struct {
	OpenAPI    string                       `yaml:"openapi"`
	Info       info                         `yaml:"info"`
	Security   []map[string][]string        `yaml:"security,flow"`
	Paths      ordered[*ordered[operation]] `yaml:"paths"`
	Components components                   `yaml:"components"`
}

type info struct {
	Title       string `yaml:"title"`
	Version     string `yaml:"version"`
	Description string `yaml:"description"`
}

type components struct {
	SecuritySchemes map[string]map[string]string `yaml:"securitySchemes"`
	Responses       map[string]response          `yaml:"responses"`
	Schemas         map[string]*schema           `yaml:"schemas"`
}

// Generate returns the description of the proto package whose source is in dir.
func Generate(dir string) ([]byte, error) {
	source, err := readSource(dir)
	if err != nil {
		return nil, err
	}
	types := &schemas{source: source, named: map[string]*schema{}}
	doc := document{
		OpenAPI:  "3.0.3",
		Info:     info{Title: "Bulkhead", Version: "1", Description: overview},
		Security: []map[string][]string{{}, {"token": {}}},
		Components: components{
			SecuritySchemes: map[string]map[string]string{"token": {"type": "http", "scheme": "bearer"}},
			Responses:       map[string]response{"Error": types.response("A failure.", asJSON[proto.ErrorReply]())},
			Schemas:         types.named,
		},
	}
	described := descriptions()
	for _, route := range proto.Routes() {
		description, ok := described[route]
		if !ok {
			return nil, fmt.Errorf("cannot describe route %s: add it to descriptions", route.Name)
		}
		for _, place := range places(route) {
			methods := doc.Paths.get(place.path, &ordered[operation]{})
			*methods.slot(place.method) = types.operation(place, description)
		}
	}
	*doc.Paths.get("/metrics", &ordered[operation]{}).slot("get") = types.metrics()
	var out bytes.Buffer
	out.WriteString("# Generated from the proto package by `go generate ./internal/openapi`. DO NOT EDIT.\n")
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(doc); err != nil {
		return nil, fmt.Errorf("cannot encode the description: %w", err)
	}
	return out.Bytes(), nil
}

// An ordered is a mapping that keeps its keys as they came.
type ordered[V any] []entry[V]

type entry[V any] struct {
	key   string
	value V
}

func (m *ordered[V]) slot(key string) *V {
	*m = append(*m, entry[V]{key: key})
	return &(*m)[len(*m)-1].value
}

func (m *ordered[V]) get(key string, fresh V) V {
	for _, e := range *m {
		if e.key == key {
			return e.value
		}
	}
	*m.slot(key) = fresh
	return fresh
}

func (m ordered[V]) MarshalYAML() (any, error) {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, e := range m {
		var key, value yaml.Node
		key.SetString(e.key)
		if err := value.Encode(e.value); err != nil {
			return nil, err
		}
		mapping.Content = append(mapping.Content, &key, &value)
	}
	return mapping, nil
}
