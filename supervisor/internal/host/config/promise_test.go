package config

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/internal/promise"
)

func TestPromisedSettings(t *testing.T) {
	var lines []string
	for _, s := range new(Config).settings() {
		lines = append(lines, s.key+" "+s.variable())
	}
	promise.Keep(t, "config.txt", lines)
}
