package file

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"path"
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
		Short: "List, read, write, move, remove and watch a sandbox's files",
		Long: `Work on a sandbox's files. None of this starts a process, so it needs no tools in the
image and works at the PID limit. A relative path starts where commands do.`,
		Example: `  bulkhead file ls box /workspace
  bulkhead file rm box --recursive /tmp/cache`,
	}, v.fileLsCommand(), v.fileStatCommand(), v.fileReadCommand(), v.fileWriteCommand(), v.fileMkdirCommand(), v.fileMvCommand(), v.fileRmCommand(), v.fileWatchCommand())
}

// fileVerb completes a verb whose arguments are a sandbox and one or two paths, which do finds in q.
func (v Verbs) fileVerb(cmd *cobra.Command, q *proto.FileQuery, do func(context.Context, *client.Sandbox) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cmdline.Takes(strings.Fields(cmd.Use)[1:]...), v.CompleteSandbox
	cmd.RunE = v.SandboxAction(func(ctx context.Context, box *client.Sandbox, args []string) error {
		if q.Path = "."; len(args) > 0 {
			q.Path = args[0]
		}
		if len(args) > 1 {
			q.To = args[1]
		}
		return do(ctx, box)
	})
	cmdline.UserFlag(cmd, &q.User)
	return cmd
}

func (v Verbs) fileLsCommand() *cobra.Command {
	var q proto.FileQuery
	cmd := v.fileVerb(&cobra.Command{
		Use:     "ls NAME [PATH]",
		Aliases: []string{"list"},
		Short:   "List a directory",
		Example: "  bulkhead file ls box /tmp\n  bulkhead file ls box src --depth 3",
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
	cmd.Flags().IntVar(&q.Depth, "depth", 0, "how many `levels` to list (default 1)")
	detailsFlag(cmd, &q.Details)
	return cmd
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
	detailsFlag(cmd, &q.Details)
	return cmd
}

func detailsFlag(cmd *cobra.Command, details *bool) {
	cmd.Flags().BoolVar(details, "details", false, "add owners' names, extended attributes and where links lead")
}

func asRootFlag(cmd *cobra.Command, q *proto.FileQuery) {
	cmd.Flags().BoolVar(&q.AsRoot, "as-root", false, "act with root's rights, and give what is made or written to the user")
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
	asRootFlag(cmd, &q)
	return cmd
}

func (v Verbs) fileMkdirCommand() *cobra.Command {
	var q proto.FileQuery
	var existing bool
	cmd := v.fileVerb(&cobra.Command{
		Use:     "mkdir NAME PATH",
		Short:   "Make a directory and those above it",
		Example: "  bulkhead file mkdir box out/logs\n  bulkhead file mkdir box /data --as-root",
	}, &q, func(ctx context.Context, box *client.Sandbox) error {
		dir, err := box.MakeDirectory(ctx, q)
		if errors.Is(err, proto.CodeFileExists) {
			if !existing {
				return proto.ErrorOf(err).WithHint("add --parents to accept that")
			}
			q.FollowLink = true
			dir, err = box.StatFile(ctx, q)
		}
		if err != nil {
			return err
		}
		return v.PrintQuietly(dir)
	})
	cmd.Flags().BoolVarP(&existing, "parents", "p", false, "succeed if it is there already; those above it are always made")
	cmd.Flags().StringVarP(&q.Mode, "mode", "m", "", "permissions in `octal` (default 755)")
	asRootFlag(cmd, &q)
	return cmd
}

func (v Verbs) fileMvCommand() *cobra.Command {
	var q proto.FileQuery
	cmd := v.fileVerb(&cobra.Command{
		Use:     "mv NAME PATH NEWPATH",
		Aliases: []string{"move"},
		Short:   "Move or rename a file or directory",
		Long: `Give a file or directory the path NEWPATH, in place of any file there, and make the
directories above it. If NEWPATH ends in a slash, the file goes into that directory.`,
		Example: "  bulkhead file mv box /tmp/report.xml out/report.xml\n  bulkhead file mv box notes.md docs/",
	}, &q, func(ctx context.Context, box *client.Sandbox) error {
		if namesDirectory(q.To) || q.To == "." {
			q.To = strings.TrimSuffix(q.To, "/") + "/" + path.Base(q.Path)
		}
		file, err := box.MoveFile(ctx, q)
		if errors.Is(err, proto.CodeIsDirectory) || errors.Is(err, proto.CodeNotEmpty) {
			return proto.ErrorOf(err).WithHint("end NEWPATH with a slash to move it into that directory")
		} else if err != nil {
			return err
		}
		return v.PrintQuietly(file)
	})
	asRootFlag(cmd, &q)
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
