package file

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Commit() *cobra.Command {
	return &cobra.Command{
		Use:   "commit NAME [IMAGE]",
		Short: "Make an image of a sandbox's files",
		Long: `Make an image of a sandbox's files, with nothing of Bulkhead's in it. Volumes are
left out, and so is a persistent workspace: "bulkhead backup" saves that. A warning
names what was left out.

With no IMAGE, it is named localhost/bulkhead/NAME, and tagged with the time.`,
		Example: `  bulkhead commit box tools:v2
  bulkhead create copy --image tools:v2`,
		Args:              cmdline.Takes("NAME", "[IMAGE]"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, args []string) error {
			ref := "localhost/bulkhead/" + strings.ToLower(box.Name()) + time.Now().UTC().Format(":20060102-150405")
			if len(args) > 0 {
				ref = args[0]
			}
			line := v.StartProgress()
			line.Show("committing " + box.Name())
			image, err := box.Commit(ctx, ref)
			line.Clear()
			if err != nil {
				return err
			}
			for _, warning := range image.Warnings {
				v.Notef("warning: %s", warning)
			}
			return v.Print(image, func() error { return v.Say("Made image %s (%s).", image.Ref, image.ID) })
		}),
	}
}
