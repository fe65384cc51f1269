// Package version tells which release a program was built from.
package version

import "runtime/debug"

// stamp is set by the linker in a packaged build.
var stamp string

// String is the release, or "devel" for a build that knows none.
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
