// Command gen writes openapi.yaml into the directory of the proto package.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/bulkhead-sandbox/bulkhead/internal/openapi"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gen PROTO_DIR")
	}
	text, err := openapi.Generate(os.Args[1])
	if err == nil {
		err = os.WriteFile(filepath.Join(os.Args[1], "openapi.yaml"), text, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}
