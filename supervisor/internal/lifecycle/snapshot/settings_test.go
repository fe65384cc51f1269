package snapshot

import (
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// fill gives a value, and all that is in it, something other than zero.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(field)
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{"key": "base"}))
	case reflect.String:
		v.SetString("/base")
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}

// This fails for a new field of the spec until Inherit knows it.
func TestEverySettingIsInherited(t *testing.T) {
	var base proto.Spec
	fill(reflect.ValueOf(&base).Elem())
	base.ReplayOf = ""
	got, err := Inherit(base, proto.Spec{Name: base.Name, From: "name"})
	base.OrphanTimeout = 0 // It belongs to the client that made the sandbox.
	if diff := cmp.Diff(base, got); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestGivenSettingsOverride(t *testing.T) {
	none, rules := proto.NetworkNone, []string{"mirror.example"}
	for name, c := range map[string]struct{ base, given, want proto.Spec }{
		"rules are kept":             {base: proto.Spec{Network: none, Allow: rules}, want: proto.Spec{Network: none, Allow: rules}},
		"an empty list is kept":      {base: proto.Spec{Network: none, Allow: []string{}}, want: proto.Spec{Network: none, Allow: []string{}}},
		"a network replaces rules":   {proto.Spec{Network: none, Allow: rules}, proto.Spec{Network: none}, proto.Spec{Network: none}},
		"rules replace a network":    {proto.Spec{Network: "bridge"}, proto.Spec{Allow: rules}, proto.Spec{Allow: rules}},
		"limits change one by one":   {proto.Spec{Limits: proto.Limits{Memory: 1, PIDs: 2}}, proto.Spec{Limits: proto.Limits{PIDs: 3}}, proto.Spec{Limits: proto.Limits{Memory: 1, PIDs: 3}}},
		"variables are added to its": {proto.Spec{Env: map[string]string{"A": "1", "B": "1"}}, proto.Spec{Env: map[string]string{"B": "2"}}, proto.Spec{Env: map[string]string{"A": "1", "B": "2"}}},
		"a replay's fork is in a run of its own": {
			proto.Spec{ReplayOf: "box", Labels: map[string]string{"run": "1", "task": "a"}}, proto.Spec{Labels: map[string]string{"run": "2"}},
			proto.Spec{Labels: map[string]string{"run": "2"}},
		},
		"a replay has no TTL":             {proto.Spec{TTL: 1}, proto.Spec{ReplayOf: "box"}, proto.Spec{ReplayOf: "box"}},
		"a delete goes with its deadline": {proto.Spec{OrphanTimeout: 1, OnExpiry: proto.ExpiryDelete}, proto.Spec{TTL: 1}, proto.Spec{TTL: 1}},
		"a mount replaces what is at its path": {
			proto.Spec{Tmpfs: []proto.Tmpfs{{Path: "/a"}, {Path: "/b"}}}, proto.Spec{Mounts: []proto.Mount{{Target: "/a/"}}},
			proto.Spec{Tmpfs: []proto.Tmpfs{{Path: "/b"}}, Mounts: []proto.Mount{{Target: "/a/"}}},
		},
	} {
		got, err := Inherit(c.base, c.given)
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestForkNamesDoNotGrow(t *testing.T) {
	const long = "django__django-11099-with-a-very-long-name-that-has-63-letters1"
	first := forkNames(long, "snap-0123456789abcdef", proto.MaxForks)[proto.MaxForks-1]
	if second := forkNames(first, "snap-fedcba9876543210", 1)[0]; !namePattern.MatchString(first) || second != long[:maxStem]+"-ffedcba98-1" {
		t.Errorf("the names are %s and %s", first, second)
	}
}

func TestSnapshotWarnsOnlyOfAServiceInAnotherSandbox(t *testing.T) {
	warnings, err := check(proto.Spec{Allow: []string{"example.com", "mirror:80=127.0.0.1:8080", "db:5432=sandbox/postgres:5432"}})
	if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "db:5432=sandbox/postgres:5432") {
		t.Errorf("got %q, %v", warnings, err)
	}
}
