// Command bulkhead creates sandboxes, runs commands in them, and says why they failed.
package main

import (
	"os"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
