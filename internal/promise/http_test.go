package promise

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Package openapi holds the description to the code, and the scenarios hold real replies to the description.
func TestPromisedHTTPAPI(t *testing.T) {
	doc, err := openapi3.NewLoader().LoadFromFile("../../proto/openapi.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for place, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			lines = append(lines, describeRoute(place+" "+method, op)...)
		}
	}
	for name, schema := range doc.Components.Schemas {
		lines = append(lines, describeSchema(name, schema.Value)...)
	}
	for _, value := range doc.Components.Schemas["Code"].Value.Enum {
		lines = append(lines, fmt.Sprintf("Code %s has status %d", value, proto.Code(fmt.Sprint(value)).Status()))
	}
	Keep(t, "http.txt", lines)
}

func describeRoute(route string, op *openapi3.Operation) []string {
	lines := []string{route + " is " + op.OperationID}
	add := func(what string, content openapi3.Content) {
		for media, body := range content {
			lines = append(lines, fmt.Sprintf("%s %s %s %s", route, what, media, shape(body.Schema)))
		}
	}
	if op.Extensions["x-read-only"] != nil {
		lines = append(lines, route+" is read-only")
	}
	for _, parameter := range op.Parameters {
		if parameter.Value.In == "query" {
			lines = append(lines, fmt.Sprintf("%s ?%s %s", route, parameter.Value.Name, shape(parameter.Value.Schema)))
		}
	}
	if op.RequestBody != nil {
		add("takes", op.RequestBody.Value.Content)
	}
	for status, reply := range op.Responses.Map() {
		switch {
		case status == "default":
		case len(reply.Value.Content) == 0:
			lines = append(lines, route+" gives "+status)
		default:
			add("gives "+status, reply.Value.Content)
		}
	}
	return lines
}

func describeSchema(name string, schema *openapi3.Schema) []string {
	var lines []string
	for _, value := range schema.Enum {
		lines = append(lines, fmt.Sprint(name, " ", value))
	}
	for field, property := range schema.Properties {
		line := fmt.Sprintf("%s.%s %s", name, field, shape(property))
		if property.Value.Nullable {
			line += " or null"
		}
		if slices.Contains(schema.Required, field) {
			line += ", always there"
		}
		lines = append(lines, line)
	}
	return lines
}

func shape(ref *openapi3.SchemaRef) string {
	schema := ref.Value
	switch {
	case ref.Ref != "":
		return path.Base(ref.Ref)
	case schema.Items != nil:
		return "[" + shape(schema.Items) + "]"
	case schema.AdditionalProperties.Schema != nil:
		return "{" + shape(schema.AdditionalProperties.Schema) + "}"
	case schema.Format != "":
		return schema.Format
	}
	choices := schema.Type.Slice()
	for _, choice := range slices.Concat(schema.AllOf, schema.AnyOf) {
		choices = append(choices, shape(choice))
	}
	return strings.Join(choices, " or ")
}
