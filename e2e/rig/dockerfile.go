package rig

import (
	"context"
	"path/filepath"
)

// Build builds images/NAME.Dockerfile as tag, with the programs as its context.
// Each of args is a build argument, as NAME=VALUE.
func (e *Engine) Build(ctx context.Context, name, tag string, args ...string) error {
	dir, err := e.rig.ProgramDir()
	if err != nil {
		return err
	}
	build := []string{"build", "--quiet", "--force-rm", "--tag", tag, "--file", filepath.Join(e.rig.Root, "images", name+".Dockerfile")}
	for _, arg := range args {
		build = append(build, "--build-arg", arg)
	}
	_, err = Output(e.Command(ctx, append(build, dir)...))
	return err
}
