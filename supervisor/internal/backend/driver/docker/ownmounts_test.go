package docker

import "testing"

func TestPathsAreTranslatedByTheDeepestMount(t *testing.T) {
	mounts := ownMounts{
		{Destination: "/state/run", Source: "/engine/run"},
		{Destination: "/state", Source: "/engine/volumes/state/_data"},
	}
	for own, engines := range map[string]string{
		"/state/agent/program": "/engine/volumes/state/_data/agent/program",
		"/state/run/links/box": "/engine/run/links/box",
		"/state":               "/engine/volumes/state/_data",
		"/stately":             "/stately",
	} {
		if there, back := mounts.forEngine(own), mounts.fromEngine(engines); there != engines || back != own {
			t.Errorf("%s is %s for the engine, and %s is %s here", own, there, engines, back)
		}
	}
}
