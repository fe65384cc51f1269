// Package query converts between URL queries and proto's query structs, by the
// fields' "query" tags.
package query

import (
	"net/url"
	"reflect"
	"strconv"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Encode returns the query for the struct q, leaving out zero fields.
func Encode(q any) url.Values {
	values := url.Values{}
	eachField(reflect.ValueOf(q), func(name string, field reflect.Value) {
		if field.IsZero() {
			return
		}
		switch v := field.Interface().(type) {
		case []string:
			values[name] = v
		case time.Time:
			values.Set(name, v.Format(time.RFC3339Nano))
		case bool:
			values.Set(name, "true")
		default:
			if field.CanInt() {
				values.Set(name, strconv.FormatInt(field.Int(), 10))
			} else {
				values.Set(name, field.String())
			}
		}
	})
	return values
}

// Decode reads a raw query into a Q. It refuses a parameter that Q does not have,
// since ignoring a mistyped filter would give a wrong answer.
func Decode[Q any](raw string) (Q, error) {
	var q Q
	values, err := url.ParseQuery(raw)
	if err != nil {
		return q, proto.CodeInvalidRequest.Errorf("cannot read the query: %w", err)
	}
	eachField(reflect.ValueOf(&q).Elem(), func(name string, field reflect.Value) {
		texts, given := values[name]
		delete(values, name)
		if !given || err != nil {
			return
		}
		if want, ok := set(field, texts); !ok {
			err = proto.CodeInvalidRequest.Errorf("cannot read %s=%q: want %s", name, texts[0], want)
		}
	})
	if err != nil {
		return q, err
	}
	for name := range values {
		return q, proto.CodeInvalidRequest.Errorf("this route has no parameter %q", name).WithHint("see openapi.yaml")
	}
	return q, nil
}

// CheckPeriod refuses a period that ends before it starts. A zero time is an open end.
func CheckPeriod(since, until time.Time) error {
	if until.IsZero() || !until.Before(since) {
		return nil
	}
	return proto.CodeInvalidRequest.Errorf("cannot use a period that ends before it starts: from %s to %s", since.Format(time.RFC3339), until.Format(time.RFC3339)).
		WithHint("swap the two times, or give each with its date")
}

func set(field reflect.Value, texts []string) (want string, ok bool) {
	switch target := field.Addr().Interface().(type) {
	case *[]string:
		*target = texts
	case *time.Time:
		return "an RFC 3339 time", target.UnmarshalText([]byte(texts[0])) == nil
	case *bool:
		value, err := strconv.ParseBool(texts[0])
		*target = value || texts[0] == ""
		return "true or false", err == nil || texts[0] == ""
	default:
		if field.CanInt() {
			n, err := strconv.ParseInt(texts[0], 10, 64)
			field.SetInt(n)
			return "a whole number, zero or more", err == nil && n >= 0
		}
		field.SetString(texts[0])
	}
	return "", true
}

func eachField(v reflect.Value, visit func(name string, field reflect.Value)) {
	for _, field := range reflect.VisibleFields(v.Type()) {
		if name := field.Tag.Get("query"); name != "" {
			visit(name, v.FieldByIndex(field.Index))
		}
	}
}
