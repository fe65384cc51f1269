package file

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/archive"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

func (v Verbs) Cp() *cobra.Command {
	c := &copier{App: v.App}
	cmd := &cobra.Command{
		Use:   "cp SRC DST",
		Short: "Copy a file or tree into or out of a sandbox",
		Long: `Copy a file or tree, with its modes, times and links. One side is NAME:PATH, where a
relative path starts where commands do. A stopped sandbox can be copied from.

The rules are those of docker cp. If DST is a directory, SRC goes into it, and SRC/.
puts only its content there. Otherwise SRC becomes DST. "-" is a tar archive on stdin
or stdout. In a sandbox, missing parents are made, and all belongs to its user.

Each file is replaced whole or not at all, and nothing is written outside DST.`,
		Example: `  bulkhead cp ./src box:/workspace
  bulkhead cp ./src/. box:/workspace
  bulkhead cp box:report.xml .
  git archive HEAD | bulkhead cp - box:/workspace/repo`,
		Args: cmdline.Takes("SRC", "DST"),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch c.from, c.to = parseLocation(args[0]), parseLocation(args[1]); {
		case c.from.sandbox != "" && c.to.sandbox != "":
			return cmdline.UsageErrorf(cmd, "both sides are sandboxes: pipe `bulkhead cp %s -` into `bulkhead cp - NAME:DIR`", c.from)
		case c.from.sandbox == c.to.sandbox:
			return cmdline.UsageErrorf(cmd, "neither side is a sandbox: write one as NAME:PATH")
		case c.from.path == "" || c.to.path == "":
			return cmdline.UsageErrorf(cmd, "the local path is empty")
		case c.from == archiveStream && render.IsTerminal(v.Stdin), c.to == archiveStream && render.IsTerminal(v.Stdout):
			return cmdline.UsageErrorf(cmd, "- is a tar archive, which a terminal cannot carry").
				WithHint("use a pipe, or `bulkhead file read` and `bulkhead file write` for a file's content")
		}
		return v.Action(c.run)(cmd, args)
	}
	cmd.Flags().BoolVarP(&c.follow, "follow-link", "L", false, "if SRC is a link, copy what it leads to")
	cmd.Flags().BoolVarP(&c.quiet, "quiet", "q", false, "show no progress")
	cmdline.UserFlag(cmd, &c.user)
	return cmd
}

type copier struct {
	*app.App
	from, to      location
	user          string
	follow, quiet bool

	box     *client.Sandbox
	line    *render.Progress
	metered *render.MeteredReader
}

func (c *copier) run(ctx context.Context, supervisor *client.Client, _ []string) error {
	c.box, c.line = supervisor.Sandbox(c.from.sandbox+c.to.sandbox), c.StartProgress()
	c.line.Live = c.line.Live && !c.quiet
	c.follow = c.follow || namesDirectory(c.from.path)
	transfer := c.download
	if c.to.sandbox != "" {
		transfer = c.upload
	}
	err := transfer(ctx)
	c.line.Clear()
	if err != nil || c.to == archiveStream {
		return explainLocal(err)
	}
	result := render.Copied{Source: c.from.String(), Destination: c.to.String(), Bytes: c.metered.Total.Load()}
	return c.Print(result, func() error {
		if c.line.Live {
			c.Notef("copied %s to %s", human.Size(result.Bytes), c.to)
		}
		return nil
	})
}

func (c *copier) meter(r io.Reader) io.Reader {
	c.metered = c.line.Meter("copying "+c.from.String(), r)
	return c.metered
}

func (c *copier) query(path string, follow bool) proto.FileQuery {
	return proto.FileQuery{Path: path, User: c.user, FollowLink: follow}
}

func (c *copier) download(ctx context.Context) (err error) {
	target := app.StandardStream
	if c.to != archiveStream {
		if target, err = c.localTarget(ctx); err != nil {
			return err
		}
	}
	packed, err := c.box.Download(ctx, c.query(c.from.path, c.follow))
	if err != nil {
		return err
	}
	defer packed.Close()
	if c.to == archiveStream {
		return c.SaveTo(app.StandardStream, c.meter(packed))
	}
	return archive.UnpackAs(c.meter(packed), target, archive.Options{Skipped: func(name string) {
		c.line.Clear()
		c.Notef("left out %s, which is a pipe or a device", name)
	}})
}

func (c *copier) localTarget(ctx context.Context) (string, error) {
	source, err := c.box.StatFile(ctx, c.query(c.from.path, c.follow))
	if err != nil {
		return "", err
	}
	toType, err := localType(os.Stat(c.to.path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return copyTarget(c.from, source.Type, c.to, toType)
}

func (c *copier) upload(ctx context.Context) (err error) {
	if c.from == archiveStream {
		return c.box.Upload(ctx, c.query(c.to.path, false), c.meter(c.Stdin))
	}
	source := c.from.path
	if c.follow {
		if source, err = filepath.EvalSymlinks(source); err != nil {
			return err
		}
	}
	target, err := c.remoteTarget(ctx, source)
	if err != nil {
		return err
	}
	dir, name := path.Split(target)
	packed, packer := io.Pipe()
	packErr := make(chan error, 1)
	go func() {
		err := archive.Pack(packer, source, name)
		packErr <- err
		_ = packer.CloseWithError(err)
	}()
	err = c.box.Upload(ctx, c.query(dir, false), c.meter(packed))
	_ = packed.Close()
	if cause := <-packErr; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	return err
}

func (c *copier) remoteTarget(ctx context.Context, source string) (string, error) {
	fromType, err := localType(os.Lstat(source))
	if err != nil {
		return "", err
	}
	const maxLinks = 40
	to := c.to
	for range maxLinks {
		found, err := c.box.StatFile(ctx, c.query(to.path, false))
		switch {
		case errors.Is(err, proto.CodeFileNotFound):
			return copyTarget(c.from, fromType, to, absent)
		case err != nil:
			return "", err
		case found.Type != proto.FileSymlink:
			return copyTarget(c.from, fromType, to, found.Type)
		case fromType == proto.FileSymlink: // copying a link twice must not write through the first
			return copyTarget(c.from, fromType, to, proto.FileSymlink)
		}
		if to.path = found.LinkTarget; !path.IsAbs(to.path) {
			to.path = path.Dir(found.Path) + "/" + to.path
		}
	}
	return "", proto.CodeInvalidRequest.Errorf("cannot copy to %s: its links go round in a circle", c.to).WithHint("remove one of the links")
}

func localType(info fs.FileInfo, err error) (proto.FileType, error) {
	switch {
	case err != nil:
		return absent, err
	case info.IsDir():
		return proto.FileDirectory, nil
	case info.Mode().IsRegular():
		return proto.FileRegular, nil
	case info.Mode()&fs.ModeSymlink != 0:
		return proto.FileSymlink, nil
	}
	return proto.FileSpecial, nil
}

// explainLocal says that a file which could not be used is on this side.
func explainLocal(err error) error {
	failure, isLocal := errors.AsType[*fs.PathError](err)
	if _, named := errors.AsType[*proto.Error](err); named || !isLocal {
		return err
	}
	return cmdline.LocalError("cannot use %s on this machine: %w", failure.Path, failure.Err).WithHint("check the local path, its parent and its permissions")
}
