package openapi

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"
)

type schema struct {
	Ref         string           `yaml:"$ref,omitempty"`
	Description string           `yaml:"description,omitempty"`
	Type        string           `yaml:"type,omitempty"`
	Format      string           `yaml:"format,omitempty"`
	Nullable    bool             `yaml:"nullable,omitempty"`
	Enum        []string         `yaml:"enum,omitempty"`
	AllOf       []*schema        `yaml:"allOf,omitempty,flow"`
	AnyOf       []*schema        `yaml:"anyOf,omitempty"`
	Items       *schema          `yaml:"items,omitempty,flow"`
	Values      *schema          `yaml:"additionalProperties,omitempty,flow"`
	Required    []string         `yaml:"required,omitempty,flow"`
	Properties  ordered[*schema] `yaml:"properties,omitempty"`
}

// schemas collects the named schemas that the routes refer to.
type schemas struct {
	source *source
	named  map[string]*schema
}

func (s *schemas) of(t reflect.Type) *schema {
	switch t {
	case reflect.TypeFor[time.Time]():
		return &schema{Type: "string", Format: "date-time"}
	case reflect.TypeFor[json.RawMessage]():
		return &schema{Type: "object"}
	case reflect.TypeFor[[]byte]():
		return &schema{Type: "string", Format: "byte"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return s.of(t.Elem())
	case reflect.Slice:
		return &schema{Type: "array", Items: s.of(t.Elem())}
	case reflect.Map:
		return &schema{Type: "object", Values: s.of(t.Elem())}
	case reflect.Struct:
		return s.name(t, func(object *schema) { s.fill(object, t) })
	case reflect.String:
		if values := s.source.enums[t.Name()]; values != nil {
			return s.name(t, func(enum *schema) { enum.Type, enum.Enum = "string", values })
		}
		return &schema{Type: "string"}
	case reflect.Bool:
		return &schema{Type: "boolean"}
	case reflect.Float64:
		return &schema{Type: "number"}
	case reflect.Int64:
		return &schema{Type: "integer", Format: "int64"}
	default:
		return &schema{Type: "integer"}
	}
}

func (s *schemas) name(t reflect.Type, define func(*schema)) *schema {
	if s.named[t.Name()] == nil {
		s.named[t.Name()] = &schema{Description: s.source.comments[t.Name()]}
		define(s.named[t.Name()])
	}
	return &schema{Ref: "#/components/schemas/" + t.Name()}
}

func (s *schemas) fill(object *schema, t reflect.Type) {
	object.Type = "object"
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && name == "" {
			s.fill(object, field.Type)
		}
		if name == "" || name == "-" {
			continue
		}
		always := options == ""
		if always {
			object.Required = append(object.Required, name)
		}
		property := s.of(field.Type)
		comment, nullable := s.source.comments[t.Name()+"."+field.Name], always && field.Type.Kind() == reflect.Pointer
		if property.Ref != "" && (comment != "" || nullable) {
			property = &schema{AllOf: []*schema{property}} // a reference may have no siblings
		}
		property.Description, property.Nullable = comment, nullable
		*object.Properties.slot(name) = property
	}
}
