package file

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

func (v Verbs) File() *cobra.Command {
	return cmdline.Group(&cobra.Command{
		Use:   "file",
		Short: "List, read, write and remove a sandbox's files",
		Long: `Work on a sandbox's files. None of this starts a process, so it needs no tools in the
image and works at the PID limit. A relative path starts where commands do.`,
		Example: `  bulkhead file ls box /workspace
  bulkhead file rm box --recursive /tmp/cache`,
	}, v.fileLsCommand(), v.fileStatCommand(), v.fileReadCommand(), v.fileWriteCommand(), v.fileRmCommand())
}

// fileVerb completes a verb whose arguments are a sandbox and a path, which do finds in q.
func (v Verbs) fileVerb(cmd *cobra.Command, q *proto.FileQuery, do func(context.Context, *client.Sandbox) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cmdline.Takes(strings.Fields(cmd.Use)[1:]...), v.CompleteSandbox
	cmd.RunE = v.SandboxAction(func(ctx context.Context, box *client.Sandbox, args []string) error {
		if q.Path = "."; len(args) > 0 {
			q.Path = args[0]
		}
		return do(ctx, box)
	})
	cmdline.UserFlag(cmd, &q.User)
	return cmd
}

func (v Verbs) fileLsCommand() *cobra.Command {
	var q proto.FileQuery
	return v.fileVerb(&cobra.Command{
		Use:     "ls NAME [PATH]",
		Aliases: []string{"list"},
		Short:   "List a directory",
		Example: "  bulkhead file ls box /tmp",
	}, &q, func(ctx context.Context, box *client.Sandbox) error {
		files, err := box.ListFiles(ctx, q)
		if errors.Is(err, proto.CodeNotDirectory) { // a file lists as itself
			if file, statErr := box.StatFile(ctx, q); statErr == nil {
				files, err = []proto.FileInfo{*file}, nil
			}
		}
		if err != nil {
			return err
		}
		return v.Print(files, func() error { return v.ShowFiles(files) })
	})
}

func (v Verbs) fileStatCommand() *cobra.Command {
	var q proto.FileQuery
	cmd := v.fileVerb(&cobra.Command{
		Use:     "stat NAME PATH",
		Short:   "Describe a file",
		Example: "  bulkhead file stat box report.xml -o json",
	}, &q, func(ctx context.Context, box *client.Sandbox) error {
		file, err := box.StatFile(ctx, q)
		if err != nil {
			return err
		}
		return v.Print(file, func() error { return v.ShowFile(file) })
	})
	cmd.Flags().BoolVarP(&q.FollowLink, "follow-link", "L", false, "if PATH is a link, describe what it leads to")
	return cmd
}

func (v Verbs) fileReadCommand() *cobra.Command {
	var q proto.FileQuery
	var encoding proto.Encoding
	limit := int64(proto.DefaultMaxOutput)
	cmd := v.fileVerb(&cobra.Command{
		Use:     "read NAME PATH",
		Aliases: []string{"cat"},
		Short:   "Print a file, byte for byte",
		Example: `  bulkhead file read box /var/log/app.log
  bulkhead file read box plot.png -o json --encoding base64`,
	}, &q, func(ctx context.Context, box *client.Sandbox) error {
		content, err := box.ReadFile(ctx, q)
		if err != nil {
			return err
		}
		defer content.Close()
		if !v.JSON() {
			return v.SaveTo(app.StandardStream, content)
		}
		start, err := io.ReadAll(io.LimitReader(content, limit+1))
		if err != nil {
			return err
		}
		kept := start[:min(int64(len(start)), limit)]
		file := render.FileContent{Path: q.Path, Content: string(kept), Truncated: len(kept) < len(start)}
		if encoding == proto.EncodingBase64 {
			file.Content, file.Encoding = base64.StdEncoding.EncodeToString(kept), encoding
		}
		return v.PrintJSON(file)
	})
	cmd.Flags().Var(cmdline.SizeValue(&limit), "max-output", "how much of the file -o json keeps (default 1m)")
	cmdline.EncodingFlag(cmd, &encoding)
	return cmd
}

func (v Verbs) fileWriteCommand() *cobra.Command {
	var q proto.FileQuery
	cmd := v.fileVerb(&cobra.Command{
		Use:     "write NAME PATH",
		Short:   "Make or replace a file from stdin, whole or not at all",
		Example: "  bulkhead file write box bin/check --mode 755 < check.sh",
	}, &q, func(ctx context.Context, box *client.Sandbox) error {
		file, err := box.WriteFile(ctx, q, io.NopCloser(v.Stdin))
		if err != nil {
			return err
		}
		return v.PrintQuietly(file)
	})
	cmd.Flags().StringVarP(&q.Mode, "mode", "m", "", "permissions in `octal` (default: the old file's, or 644)")
	return cmd
}

func (v Verbs) fileRmCommand() *cobra.Command {
	var q proto.FileQuery
	var force bool
	cmd := v.fileVerb(&cobra.Command{
		Use:     "rm NAME PATH",
		Aliases: []string{"remove"},
		Short:   "Remove a file or directory",
		Example: "  bulkhead file rm box --recursive /tmp/cache",
	}, &q, func(ctx context.Context, box *client.Sandbox) error {
		err := box.RemoveFile(ctx, q)
		switch {
		case errors.Is(err, proto.CodeNotEmpty):
			return proto.ErrorOf(err).WithHint("add --recursive to remove all that is in it")
		case err != nil && (!force || !errors.Is(err, proto.CodeFileNotFound)):
			return err
		}
		return v.PrintQuietly(render.RemovedFile{Path: q.Path, Removed: err == nil})
	})
	cmd.Flags().BoolVarP(&q.Recursive, "recursive", "r", false, "remove a directory with all that is in it")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "succeed if there is no such file")
	return cmd
}
