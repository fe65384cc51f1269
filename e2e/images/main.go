// Command images builds the images that images/ describes, with no registry.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
)

func main() { rig.Main(build) }

func build(ctx context.Context, run *rig.Rig) error {
	version := flag.String("version", "latest", "the images' tag, beside latest")
	flag.Parse()
	engine, err := run.Engine()
	if err != nil {
		return err
	}
	docker := func(args ...string) error {
		_, err := rig.Output(engine.Command(ctx, args...))
		return err
	}
	var built []string
	bake := func(name, dockerfile string, args ...string) error {
		tag := "bulkhead-" + name + ":" + *version
		rig.Say("building %s", tag)
		built = append(built, tag, "bulkhead-"+name+":latest")
		if err := engine.Build(ctx, dockerfile, tag, args...); err != nil {
			return err
		}
		return docker("tag", tag, "bulkhead-"+name)
	}
	if err := errors.Join(bake("agent", "agent"), bake("supervisor", "supervisor")); err != nil {
		return err
	}
	for _, sandbox := range []struct {
		name string
		base rig.Image
	}{{"debian", rig.DebianWithoutPython}, {"python", rig.Debian}} {
		base, err := engine.Load(ctx, sandbox.base)
		if err != nil {
			return err
		}
		if err := bake(sandbox.name, "sandbox", "BASE="+base); err != nil {
			return err
		}
	}
	if !engine.Private {
		return nil
	}
	archive := filepath.Join(run.Root, "dist", "bulkhead-images.tar")
	if err := os.MkdirAll(filepath.Dir(archive), 0o755); err != nil {
		return err
	}
	fmt.Printf("The private engine ends now, so the images are saved. To use them: docker load -i %s\n", archive)
	return docker(append([]string{"save", "--output", archive}, built...)...)
}
