package openapi

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestCommittedDescriptionIsCurrentAndValid(t *testing.T) {
	want, err := Generate("../../proto")
	if err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile("../../proto/openapi.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(got), string(want)); diff != "" {
		t.Fatalf("openapi.yaml is stale: run `go generate ./internal/openapi`\n%s", diff)
	}
	doc, err := openapi3.NewLoader().LoadFromData(got)
	if err == nil {
		err = doc.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryErrorCodeIsExplained(t *testing.T) {
	source, err := readSource("../../proto")
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile("../../docs/api.md")
	if err != nil || len(source.enums["Code"]) == 0 {
		t.Fatalf("no page or no codes: %v", err)
	}
	for _, code := range source.enums["Code"] {
		if status := proto.Code(code).Status(); !regexp.MustCompile(fmt.Sprintf("(?m)^\\| %d \\|[^|]*`%s`", status, code)).Match(page) {
			t.Errorf("docs/api.md does not list %s under %d", code, status)
		}
	}
}
