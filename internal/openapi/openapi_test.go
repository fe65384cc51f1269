package openapi

import (
	"os"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/google/go-cmp/cmp"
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
