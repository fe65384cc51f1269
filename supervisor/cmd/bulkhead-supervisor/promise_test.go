package main

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/internal/promise"
)

func TestPromisedFlags(t *testing.T) { promise.Keep(t, "supervisor.txt", promise.Verbs(command())) }
