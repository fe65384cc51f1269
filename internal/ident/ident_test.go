package ident

import (
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	for id, want := range map[string]bool{
		New("cmd"): true, "run_7:step.2": true, "9b2f0c1e-5d3a-4c1b-8e0f-1a2b3c4d5e6f": true,
		"": false, "..": false, "-rf": false, "a/b": false, "a b": false, "a\n": false, "é": false, strings.Repeat("x", 129): false,
	} {
		if err := Check("an id", id); (err == nil) != want {
			t.Errorf("Check(%q) = %v", id, err)
		}
	}
}
