package docker

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	layerBuffer = 256 << 10
	// In a layer, a name with whiteoutPrefix deletes a file of the layers below, and opaqueMarker deletes all that they have in its directory.
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	// linkMemory bounds what a save may use to remember files with several names.
	linkMemory = 64 << 20
)

// A keptVolume is a volume that a snapshot holds: the workspace, or one that the image declares.
type keptVolume struct {
	container.MountPoint
	// dir is where the container sees it, with links resolved, and parents are the directories above that.
	dir     string
	parents []*tar.Header
}

// keptVolumes returns a container's volumes, each after any that it is mounted in. Archives must be excluded.
func (d *Driver) keptVolumes(ctx context.Context, raw container.InspectResponse, facts engineFacts) (volumes []keptVolume, err error) {
	for _, point := range raw.Mounts {
		if point.Type != mount.TypeVolume || point.Destination == driver.LogDir {
			continue
		}
		v := keptVolume{MountPoint: point}
		if v.dir, err = d.realPath(ctx, raw.ID, point.Destination); err != nil {
			return nil, err
		}
		for parent := path.Dir(v.dir); parent != "/"; parent = path.Dir(parent) {
			header, err := d.headerOf(ctx, raw.ID, parent, facts)
			if err != nil {
				return nil, d.failure("look at "+parent, proto.CodeBackupFailed, err)
			}
			v.parents = slices.Insert(v.parents, 0, header)
		}
		volumes = append(volumes, v)
	}
	slices.SortFunc(volumes, func(a, b keptVolume) int { return strings.Compare(a.dir, b.dir) })
	return volumes, nil
}

// realPath resolves the links in the path of a container's directory.
func (d *Driver) realPath(ctx context.Context, id, dir string) (string, error) {
	resolved := "/"
	for name := range strings.SplitSeq(path.Clean(dir)[1:], "/") {
		resolved = path.Join(resolved, name)
		reply, err := d.engine.ContainerStatPath(ctx, id, client.ContainerStatPathOptions{Path: resolved})
		if err != nil {
			return "", d.failure("look at "+resolved, proto.CodeBackupFailed, err)
		}
		if reply.Stat.Mode&fs.ModeSymlink != 0 {
			resolved = path.Join("/", reply.Stat.LinkTarget)
		}
	}
	return resolved, nil
}

// headerOf describes a directory of a container. Only an archive tells its owner.
func (d *Driver) headerOf(ctx context.Context, id, dir string, facts engineFacts) (*tar.Header, error) {
	if facts.ArchivesLackOwners {
		return d.headerByHelper(ctx, id, dir)
	}
	reply, err := d.engine.CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: dir})
	if err != nil {
		return nil, err
	}
	defer reply.Content.Close()
	header, err := tar.NewReader(reply.Content).Next()
	if err != nil {
		return nil, err
	}
	header.Name, header.ModTime, header.Format = dir[1:]+"/", reply.Stat.Mtime, tar.FormatPAX
	facts.Remap.unmap(header)
	return header, nil
}

// headerByHelper is headerOf from the first entry of a copy.
func (d *Driver) headerByHelper(ctx context.Context, id, dir string) (*tar.Header, error) {
	raw, err := d.inspect(ctx, id)
	if err != nil {
		return nil, err
	}
	archive, err := d.Copy(ctx, driver.Ref{Sandbox: raw.Config.Labels[driver.LabelSandbox], ID: id}, treecopy.Job{Action: treecopy.Save, Dir: dir}, nil)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	header, err := tar.NewReader(archive).Next()
	if err != nil {
		return nil, err
	}
	return layerEntry(header, dir, dir+"/"), nil
}

// A layerFile is an image layer in a file that has no name, so that a crash leaves nothing behind.
type layerFile struct {
	file   *os.File
	length int64
	// content counts the bytes of the files in it, and may not pass limit.
	content, limit int64
}

func newLayerFile(dir string, limit int64) (*layerFile, error) {
	file, err := os.CreateTemp(dir, ".layer-")
	if err != nil {
		return nil, err
	}
	return &layerFile{file: file, limit: limit}, os.Remove(file.Name())
}

// fill writes a layer in which each volume replaces its directory. Each has an archive, as [treecopy.Save] writes it.
func (l *layerFile) fill(volumes []keptVolume, archives []io.Reader) error {
	buffered := bufio.NewWriterSize(l.file, layerBuffer)
	out := tar.NewWriter(buffered)
	// A layer may name each path only once.
	written := map[string]bool{}
	for i, v := range volumes {
		for _, parent := range v.parents {
			if written[parent.Name] || inAny(volumes[:i], path.Join("/", parent.Name)) {
				continue
			}
			written[parent.Name] = true
			if err := out.WriteHeader(parent); err != nil {
				return err
			}
		}
		if err := l.add(out, v, volumes[i+1:], archives[i]); err != nil {
			return err
		}
	}
	if err := errors.Join(out.Close(), buffered.Flush()); err != nil {
		return err
	}
	var err error
	l.length, err = l.file.Seek(0, io.SeekCurrent)
	return err
}

func inAny(volumes []keptVolume, name string) bool {
	return slices.ContainsFunc(volumes, func(v keptVolume) bool { return treecopy.Within(name, v.dir) })
}

// add leaves out what the volumes that are mounted later hide.
func (l *layerFile) add(out *tar.Writer, v keptVolume, later []keptVolume, archive io.Reader) error {
	in, buffer := tar.NewReader(archive), make([]byte, layerBuffer)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, archive) // A failed save says so after its last byte.
			return err
		}
		if err != nil {
			return err
		}
		name := path.Join(v.dir, path.Join("/", header.Name))
		if inAny(later, name) {
			continue
		}
		if strings.HasPrefix(path.Base(name), whiteoutPrefix) {
			return proto.CodeUnsupported.Errorf("cannot keep %.300q in an image, where a name that begins with %s stands for a deleted file", name, whiteoutPrefix).
				WithHint("rename or remove it, and try again")
		}
		if l.content += header.Size; l.content > l.limit {
			return proto.CodeDiskFull.Errorf("cannot take a snapshot: the disk has room for %s of files in volumes, counting their holes, and %.300q is past that", human.Size(l.limit), name).
				WithHint(freeSpaceHint)
		}
		if err := out.WriteHeader(layerEntry(header, v.dir, name)); err != nil {
			return err
		}
		if _, err := io.CopyBuffer(out, struct{ io.Reader }{in}, buffer); err != nil {
			return err
		}
		if name == v.dir {
			if err := out.WriteHeader(&tar.Header{Name: path.Join(name[1:], opaqueMarker), Mode: 0o600}); err != nil {
				return err
			}
		}
	}
}

// layerEntry moves an entry of a volume's archive to its place in the container. A layer has no holes, and a socket becomes an empty file.
func layerEntry(saved *tar.Header, dir, name string) *tar.Header {
	entry := &tar.Header{
		Typeflag: saved.Typeflag, Name: name[1:], Linkname: saved.Linkname, Size: saved.Size, Mode: saved.Mode, Uid: saved.Uid, Gid: saved.Gid,
		ModTime: saved.ModTime, Devmajor: saved.Devmajor, Devminor: saved.Devminor, Format: tar.FormatPAX, PAXRecords: map[string]string{},
	}
	if saved.Typeflag == tar.TypeLink {
		entry.Linkname = path.Join(dir, path.Join("/", saved.Linkname))[1:]
	}
	for key, value := range saved.PAXRecords {
		if strings.HasPrefix(key, "SCHILY.xattr.") {
			entry.PAXRecords[key] = value
		}
	}
	return entry
}

// saveVolume returns a volume's archive, which is not begun until the first read. So a helper can be
// started before the container is paused. A supervisor that may read the volume needs none.
func (d *Driver) saveVolume(ctx context.Context, ref driver.Ref, raw container.InspectResponse, v keptVolume, direct bool) (io.ReadCloser, error) {
	job := treecopy.Job{Action: treecopy.Save, Dir: v.Source}
	if _, err := os.Stat(v.Source); err == nil && direct && v.Driver == "local" {
		archive, sink := io.Pipe()
		stop := context.AfterFunc(ctx, func() { _ = sink.CloseWithError(context.Cause(ctx)) })
		begin := func() {
			go func() {
				buffered := bufio.NewWriterSize(sink, layerBuffer)
				err := treecopy.Runner{LinkMemory: linkMemory}.Run(job, nil, buffered)
				_ = sink.CloseWithError(cmp.Or(err, buffered.Flush()))
			}()
		}
		return driver.OnClose(lazyReader{archive, sync.OnceFunc(begin)}, func() {
			stop()
			_ = archive.Close()
		}), nil
	}
	job.Dir = v.Destination
	request, sink := io.Pipe()
	archive, err := d.runHelper(ctx, ref, raw, []mount.Mount{mountOf(v.MountPoint, job)}, request)
	if err != nil {
		return nil, err
	}
	begin := func() { _, _ = io.Copy(sink, job.Request(nil)) } // If the helper has gone, its reply says so.
	return driver.OnClose(lazyReader{archive, sync.OnceFunc(begin)}, func() {
		_ = sink.Close()
		_ = archive.Close()
	}), nil
}

// A lazyReader calls begin before each read.
type lazyReader struct {
	io.Reader
	begin func()
}

func (r lazyReader) Read(p []byte) (int, error) {
	r.begin()
	return r.Reader.Read(p)
}
