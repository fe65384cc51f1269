// Command trees runs package treetest inside a sandbox: `trees make DIR SEED`, which empties DIR first, or `trees survey DIR`.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy/treetest"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 3 && args[0] == "make":
		seed, err := strconv.ParseUint(args[2], 10, 64)
		if err != nil {
			return err
		}
		entries, err := os.ReadDir(args[1])
		for _, entry := range entries {
			err = errors.Join(err, os.RemoveAll(args[1]+"/"+entry.Name()))
		}
		if err != nil {
			return err
		}
		return treetest.Make(args[1], seed, treetest.Options{})
	case len(args) == 2 && args[0] == "survey":
		lines, err := treetest.Survey(args[1])
		fmt.Println(strings.Join(lines, "\n"))
		return err
	default:
		return fmt.Errorf("cannot use the arguments %q", args)
	}
}
