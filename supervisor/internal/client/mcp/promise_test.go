package mcp

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bulkhead-sandbox/bulkhead/internal/promise"
)

func TestPromisedTools(t *testing.T) {
	near, far := net.Pipe()
	go func() { _ = Serve(t.Context(), nil, Options{}, far, far) }() // listing tools asks no supervisor
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.IOTransport{Reader: near, Writer: near}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	var lines []string
	for tool, err := range session.Tools(t.Context(), nil) {
		if err != nil {
			t.Fatal(err)
		}
		var input struct {
			Properties map[string]struct{ Type json.RawMessage }
			Required   []string
		}
		text, _ := json.Marshal(tool.InputSchema) // it came as JSON
		if err := json.Unmarshal(text, &input); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, fmt.Sprintf("%s needs %v", tool.Name, slices.Sorted(slices.Values(input.Required))))
		for name, property := range input.Properties {
			lines = append(lines, fmt.Sprintf("%s.%s %s", tool.Name, name, property.Type))
		}
	}
	promise.Keep(t, "mcp.txt", lines)
}
