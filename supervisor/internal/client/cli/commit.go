package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) commitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "commit NAME [IMAGE]",
		Short: "Make an image of a sandbox's files",
		Long: `Make an image of a sandbox's files, with nothing of Bulkhead's in it. Volumes are
left out, and so is a persistent workspace: "bulkhead backup" saves that.

With no IMAGE, it is named localhost/bulkhead/NAME, and tagged with the time.`,
		Example: `  bulkhead commit box tools:v2
  bulkhead create copy --image tools:v2`,
		Args:              takes("NAME", "[IMAGE]"),
		ValidArgsFunction: a.completeSandbox,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, args []string) error {
			ref := "localhost/bulkhead/" + strings.ToLower(box.Name()) + time.Now().UTC().Format(":20060102-150405")
			if len(args) > 0 {
				ref = args[0]
			}
			line := a.progress()
			line.show("committing " + box.Name())
			image, err := box.Commit(ctx, ref)
			line.clear()
			if err != nil {
				return err
			}
			return a.print(image, func() error { return a.say("Made image %s (%s).", image.Ref, image.ID) })
		}),
	}
}
