// Package conform holds real replies against openapi.yaml.
package conform

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Checker checks every reply that passes through its transports.
type Checker struct {
	router     *http.ServeMux
	operations map[string]*openapi3.Operation

	mu       sync.Mutex
	problems map[string]bool
	answered map[string]bool
}

// Load reads the description at path.
func Load(path string) (*Checker, error) {
	doc, err := openapi3.NewLoader().LoadFromFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot load %s: %w", path, err)
	}
	// The description lets later releases add fields. This release must send only what it describes.
	for _, schema := range doc.Components.Schemas {
		if len(schema.Value.Properties) > 0 {
			schema.Value.AdditionalProperties.Has = new(false)
		}
	}
	c := &Checker{router: http.NewServeMux(), operations: map[string]*openapi3.Operation{}, problems: map[string]bool{}, answered: map[string]bool{}}
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			c.router.Handle(method+" "+path, http.NotFoundHandler())
			c.operations[method+" "+path] = operation
		}
	}
	return c, nil
}

// Err lists the replies so far that the description does not allow.
func (c *Checker) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all error
	for _, problem := range slices.Sorted(maps.Keys(c.problems)) {
		all = errors.Join(all, errors.New(problem))
	}
	return all
}

// Answered reports whether the operation with this id has had a successful reply.
func (c *Checker) Answered(operationID string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.answered[operationID]
}

// Wrap returns a transport that checks next's replies as they are read.
func (c *Checker) Wrap(next http.RoundTripper) http.RoundTripper { return transport{c, next} }

type transport struct {
	*Checker
	next http.RoundTripper
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	_, pattern := t.router.Handler(req)
	report := func(problem error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.problems[fmt.Sprintf("%s: status %d: %.400s", pattern, resp.StatusCode, problem)] = true
	}
	operation := t.operations[pattern]
	if operation == nil {
		report(fmt.Errorf("%s %s is not described", req.Method, req.URL.Path))
		return resp, nil
	}
	t.mu.Lock()
	t.answered[operation.OperationID] = t.answered[operation.OperationID] || resp.StatusCode < http.StatusBadRequest
	t.mu.Unlock()

	media, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	schema, err := schemaOf(operation, resp.StatusCode, media)
	if err != nil {
		report(err)
	} else if media == "application/json" || media == proto.MediaLines {
		resp.Body = &checkedBody{ReadCloser: resp.Body, lines: media == proto.MediaLines, schema: schema, report: report}
	}
	return resp, nil
}

func schemaOf(operation *openapi3.Operation, status int, media string) (*openapi3.Schema, error) {
	response := operation.Responses.Value(strconv.Itoa(status))
	if status >= http.StatusBadRequest {
		response = operation.Responses.Default()
	}
	switch {
	case response == nil:
		return nil, errors.New("the status is not described")
	case len(response.Value.Content) == 0:
		return openapi3.NewSchema(), nil
	case response.Value.Content[media] == nil:
		return nil, fmt.Errorf("the media type %q is not described", media)
	}
	return response.Value.Content[media].Schema.Value, nil
}

// A checkedBody checks each JSON value once the whole of it has been read.
type checkedBody struct {
	io.ReadCloser
	lines   bool
	schema  *openapi3.Schema
	report  func(error)
	pending []byte
}

func (b *checkedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.pending = append(b.pending, p[:n]...)
	for b.lines {
		line, rest, whole := bytes.Cut(b.pending, []byte("\n"))
		if !whole {
			break
		}
		b.check(line)
		b.pending = rest
	}
	if errors.Is(err, io.EOF) {
		b.check(b.pending)
		b.pending = nil
	}
	return n, err
}

func (b *checkedBody) check(text []byte) {
	if len(bytes.TrimSpace(text)) == 0 {
		return
	}
	var value any
	err := json.Unmarshal(text, &value)
	if err == nil {
		err = b.schema.VisitJSON(value)
	}
	if mismatch, ok := errors.AsType[*openapi3.SchemaError](err); ok {
		err = fmt.Errorf("at %v: %s", mismatch.JSONPointer(), mismatch.Reason)
	}
	if err != nil {
		b.report(err)
	}
}
