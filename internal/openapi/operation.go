package openapi

import (
	"cmp"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

type operation struct {
	ID         string            `yaml:"operationId"`
	Tags       []string          `yaml:"tags,flow"`
	Summary    string            `yaml:"summary"`
	ReadOnly   bool              `yaml:"x-read-only,omitempty"`
	Parameters []parameter       `yaml:"parameters,omitempty"`
	Body       *requestBody      `yaml:"requestBody,omitempty"`
	Responses  ordered[response] `yaml:"responses"`
}

type parameter struct {
	Name        string  `yaml:"name"`
	In          string  `yaml:"in"`
	Required    bool    `yaml:"required,omitempty"`
	Description string  `yaml:"description,omitempty"`
	Schema      *schema `yaml:"schema,flow"`
}

type requestBody struct {
	Content map[string]media `yaml:"content"`
}

type response struct {
	Ref         string           `yaml:"$ref,omitempty"`
	Description string           `yaml:"description,omitempty"`
	Content     map[string]media `yaml:"content,omitempty"`
}

type media struct {
	Schema *schema `yaml:"schema,flow"`
}

// A place is one path at which a route is served.
type place struct {
	route                 proto.Route
	id, tag, method, path string
}

func places(route proto.Route) []place {
	at := func(id proto.RouteName, tag, prefix string) place {
		return place{route: route, id: string(id), tag: tag, method: strings.ToLower(route.Method), path: prefix + route.Path}
	}
	if route.Scope == proto.ScopeSupervisor {
		return []place{at(route.Name, "supervisor", "/v1")}
	}
	found := []place{at(route.Name, "supervisor", "/v1/sandboxes/{sandbox}")}
	// The supervisor's own health has the same path, and its description covers both.
	if route.Scope == proto.ScopeAgent && route != proto.RouteHealth {
		found = append(found, at("agent_"+route.Name, "agent", "/v1"))
	}
	return found
}

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

func (s *schemas) operation(at place, d description) operation {
	op := operation{ID: at.id, Tags: []string{at.tag}, Summary: d.summary, ReadOnly: at.route.ReadOnly}
	for _, match := range pathParameter.FindAllStringSubmatch(at.path, -1) {
		op.Parameters = append(op.Parameters, parameter{Name: match[1], In: "path", Required: true, Schema: &schema{Type: "string"}})
	}
	if d.query != nil {
		op.Parameters = append(op.Parameters, s.queryParameters(d.query)...)
	}
	if d.body != nil {
		op.Body = &requestBody{Content: s.response("", d.body).Content}
	}
	status := cmp.Or(d.status, http.StatusOK)
	*op.Responses.slot(strconv.Itoa(status)) = s.response(http.StatusText(status), d.reply)
	if d.query == reflect.TypeFor[proto.OperationQuery]() {
		*op.Responses.slot("202") = s.response("Recorded, with no_wait.", d.reply)
	}
	*op.Responses.slot("default") = response{Ref: "#/components/responses/Error"}
	return op
}

// metrics describes the one route outside /v1, which is where Prometheus looks.
func (s *schemas) metrics() operation {
	at := place{route: proto.Route{ReadOnly: true}, id: "metrics", tag: "supervisor"}
	return s.operation(at, description{summary: "Read the supervisor's metrics, in Prometheus' text format.", reply: asBytes("text/plain")})
}

func (s *schemas) queryParameters(t reflect.Type) []parameter {
	var parameters []parameter
	for field := range t.Fields() {
		if field.Anonymous {
			parameters = append(parameters, s.queryParameters(field.Type)...)
			continue
		}
		comment := s.source.comments[t.Name()+"."+field.Name]
		parameters = append(parameters, parameter{Name: field.Tag.Get("query"), In: "query", Description: comment, Schema: s.of(field.Type)})
	}
	return parameters
}

func (s *schemas) response(text string, forms []form) response {
	r := response{Description: text, Content: map[string]media{}}
	for _, f := range forms {
		body := &schema{Type: "string", Format: "binary"}
		if f.value != nil {
			body = s.of(f.value)
		}
		if other, taken := r.Content[f.media]; taken {
			body = &schema{AnyOf: []*schema{other.Schema, body}}
		}
		r.Content[f.media] = media{Schema: body}
	}
	return r
}
