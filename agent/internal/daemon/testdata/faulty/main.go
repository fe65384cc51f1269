// Command faulty is an agent whose every path outside /v1 panics, for the end-to-end tests.
package main

import (
	"log"
	"net/http"
	"os"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/api"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/daemon"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func main() {
	config, err := daemon.ParseFlags(os.Args[1:], os.Stdout)
	if err != nil {
		log.Fatal(err)
	}
	config.Mount = func(s *api.Server) {
		s.Mount(
			func(*api.Call) error { panic("a bug in a handler") },
			func(c *api.Call, err error) { _ = c.Reply(http.StatusInternalServerError, proto.ErrorOf(err)) },
		)
	}
	if _, err := daemon.Run(config); err != nil {
		log.Fatal(err)
	}
}
