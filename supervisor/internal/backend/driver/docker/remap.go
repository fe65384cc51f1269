package docker

import (
	"archive/tar"
	"errors"
	"io"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Under userns-remap the engine takes archives with a container's ids, and gives them with the host's.

// unmap gives an entry the ids that a container sees, whose root is o on the host.
func (o owner) unmap(header *tar.Header) {
	if o.UID > 0 && header.Uid >= o.UID {
		header.Uid, header.Uname = header.Uid-o.UID, ""
	}
	if o.GID > 0 && header.Gid >= o.GID {
		header.Gid, header.Gname = header.Gid-o.GID, ""
	}
}

// unmapped is unmap for each entry of an archive.
func (o owner) unmapped(archive io.ReadCloser) io.ReadCloser {
	if o == (owner{}) {
		return archive
	}
	rewritten, sink := io.Pipe()
	go func() { _ = sink.CloseWithError(o.unmapAll(tar.NewWriter(sink), tar.NewReader(archive))) }()
	return driver.OnClose(rewritten, func() {
		_ = rewritten.Close()
		_ = archive.Close()
	})
}

func (o owner) unmapAll(out *tar.Writer, in *tar.Reader) error {
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return out.Close()
		}
		if err != nil {
			return err
		}
		o.unmap(header)
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(out, in); err != nil {
			return err
		}
	}
}
