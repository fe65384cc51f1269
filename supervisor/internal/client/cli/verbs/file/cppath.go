package file

import (
	"path"
	"path/filepath"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
)

// A location is one side of a copy. It has no sandbox if it is on this machine.
type location struct{ sandbox, path string }

// archiveStream is the side that is a tar archive on stdin or stdout.
var archiveStream = location{path: app.StandardStream}

// parseLocation reads NAME:PATH. A local path with a colon in it has a slash before that, as in ./a:b.
// On Windows, a single letter before the colon is a drive.
func parseLocation(word string) location {
	name, rest, found := strings.Cut(word, ":")
	if !found || name == "" || strings.Contains(filepath.ToSlash(name), "/") || strings.HasPrefix(name, ".") || filepath.VolumeName(word) != "" {
		return location{path: filepath.ToSlash(word)}
	}
	if rest == "" {
		rest = "."
	}
	return location{name, rest}
}

func (p location) String() string {
	if p.sandbox == "" {
		return p.path
	}
	return p.sandbox + ":" + p.path
}

// absent is the type of a file that does not exist.
const absent proto.FileType = ""

// copyTarget applies the rules of docker cp. It returns the path that the source is to
// become, which ends in "/." if its content is to be merged into an existing directory.
func copyTarget(from location, fromType proto.FileType, to location, toType proto.FileType) (string, error) {
	name, isTree := path.Base(from.path), fromType == proto.FileDirectory
	switch {
	case fromType == proto.FileSpecial:
		return "", proto.CodeSpecialFile.Errorf("cannot copy %s: it is a pipe, a socket or a device", from).
			WithHint("pass a stream through `bulkhead exec -i NAME -- COMMAND`")
	case toType == proto.FileSpecial:
		return "", proto.CodeSpecialFile.Errorf("cannot copy to %s: it is a pipe, a socket or a device", to).
			WithHint("`bulkhead file read NAME PATH` prints a file")
	case toType == proto.FileDirectory && (name == "." || name == ".." || name == "/"):
		return strings.TrimRight(to.path, "/") + "/.", nil
	case toType == proto.FileDirectory:
		return strings.TrimRight(to.path, "/") + "/" + name, nil
	case isTree && toType != absent:
		return "", proto.CodeNotDirectory.Errorf("cannot copy the directory %s over the file %s", from, to).
			WithHint("remove the file first, or copy to another name")
	case !isTree && namesDirectory(to.path):
		return "", proto.CodeFileNotFound.Errorf("cannot copy into %s: there is no such directory", to).
			WithHint("make it first, or end the path with the file's name")
	}
	return strings.TrimRight(strings.TrimSuffix(to.path, "/."), "/"), nil
}

func namesDirectory(path string) bool {
	return strings.HasSuffix(path, "/") || strings.HasSuffix(path, "/.")
}
