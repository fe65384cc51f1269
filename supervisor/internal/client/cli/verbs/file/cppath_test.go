package file

import (
	"errors"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestParsePlace(t *testing.T) {
	for word, want := range map[string]location{
		"box:/a:b": {"box", "/a:b"}, "box:": {"box", "."}, "./a:b": {"", "./a:b"}, "/a:b": {"", "/a:b"}, "d/a:b": {"", "d/a:b"}, ":a": {"", ":a"}, "-": {"", "-"},
	} {
		if got := parseLocation(word); got != want {
			t.Errorf("parsePlace(%q) = %#v, want %#v", word, got, want)
		}
	}
}

func TestCopyTarget(t *testing.T) {
	const file, dir = proto.FileRegular, proto.FileDirectory
	for _, c := range []struct {
		from     string
		fromType proto.FileType
		to       string
		toType   proto.FileType
		want     string
		err      error
	}{
		{"a/f", file, "new", absent, "new", nil},
		{"a/f", file, "new/", absent, "", proto.CodeFileNotFound},
		{"a/f", file, "old", file, "old", nil},
		{"a/f", file, "d/", dir, "d/f", nil},
		{"a/f", file, "/", dir, "/f", nil},
		{"a/f", file, "/dev/null", proto.FileSpecial, "", proto.CodeSpecialFile},
		{"a/l", proto.FileSymlink, "d", dir, "d/l", nil},
		{"a/t", dir, "new/", absent, "new", nil},
		{"a/t/.", dir, "new/.", absent, "new", nil},
		{"a/t", dir, "old", file, "", proto.CodeNotDirectory},
		{"a/t/", dir, "d", dir, "d/t", nil},
		{"a/t/.", dir, "d", dir, "d/.", nil},
		{".", dir, "/", dir, "/.", nil},
		{"a/..", dir, "d", dir, "d/.", nil},
	} {
		got, err := copyTarget(location{path: c.from}, c.fromType, location{path: c.to}, c.toType)
		if got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%s %s to %q %s: got %q, %v; want %q, %v", c.fromType, c.from, c.toType, c.to, got, err, c.want, c.err)
		}
	}
}
