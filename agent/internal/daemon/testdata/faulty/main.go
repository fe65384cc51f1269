// Command faulty is an agent whose every path outside /v1 panics, in its handler and in the background, for the end-to-end tests.
package main

import (
	"log"
	"net/http"
	"os"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/api"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/daemon"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func main() {
	config, err := daemon.ParseFlags(os.Args[1:], os.Stdout)
	if err != nil {
		log.Fatal(err)
	}
	config.Fallback = func(*api.Services) api.Fallback {
		return api.Fallback{
			Handler: func(*api.Call) error {
				background.Go(func() { panic("a bug in background work") })
				panic("a bug in a handler")
			},
			Fail: func(c *api.Call, err error) { _ = c.Reply(http.StatusInternalServerError, proto.ErrorOf(err)) },
		}
	}
	if _, err := daemon.Run(config); err != nil {
		log.Fatal(err)
	}
}
