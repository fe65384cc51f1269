// Command manpages writes bulkhead's man pages into a directory. It is a program
// of its own so that the Markdown renderer stays out of the CLI.
package main

import (
	"log"
	"os"

	"github.com/spf13/cobra/doc"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: manpages DIR")
	}
	dir := os.Args[1]
	if err := os.MkdirAll(dir, 0o755); err != nil {
		log.Fatal(err)
	}
	header := &doc.GenManHeader{Section: "1", Source: "Bulkhead", Manual: "Bulkhead Manual"}
	if err := doc.GenManTree(cli.Commands(), header, dir); err != nil {
		log.Fatal(err)
	}
}
