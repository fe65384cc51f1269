package netrule

import (
	"slices"
	"testing"
)

func TestAnExcludedRangeOutranksAllButAMapping(t *testing.T) {
	rules := mustParse(t, "*", "a.example.com", "10.0.0.0/8", "! 203.0.113.0/25", "!10.1.2.3", "model:80=10.1.2.3:8000")
	for _, c := range []struct {
		host, addr string
		want       bool
	}{
		{"203.0.113.7", "203.0.113.7", false},
		{"a.example.com", "203.0.113.7", false},
		{"a.example.com", "::ffff:203.0.113.7", false},
		{"a.example.com", "64:ff9b::cb00:7107", false},
		{"a.example.com", "203.0.113.128", true},
		{"10.1.2.3", "10.1.2.3", false},
		{"10.1.2.4", "10.1.2.4", true},
		{"model", "10.1.2.3", true},
	} {
		if got := reaches(rules, c.host, 80, c.addr); got != c.want {
			t.Errorf("%s at %s: reached is %v", c.host, c.addr, got)
		}
	}
	if !slices.Equal(rules, mustParse(t, rules.Strings()...)) {
		t.Errorf("%q is not read back as it was written", rules.Strings())
	}
	if reaches(mustParse(t, "!10.0.0.0/8"), "203.0.113.7", 80, "203.0.113.7") {
		t.Error("an exclusion alone allows something")
	}
	for _, bad := range []string{"!", "!a.example.com", "!10.0.0.0/8:80", "!*", "https://!10.0.0.1"} {
		if _, err := Parse([]string{bad}); err == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
}
