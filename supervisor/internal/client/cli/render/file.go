package render

import (
	"fmt"

	"github.com/bulkhead-sandbox/bulkhead/internal/filename"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func (o *Output) ShowFiles(files []proto.FileInfo) error {
	t := o.table("TYPE", "MODE", "OWNER", "SIZE", "MODIFIED", "NAME")
	for i := range files {
		file := &files[i]
		name := filename.Decode(file.Name)
		if file.LinkTarget != "" {
			name += " -> " + filename.Decode(file.LinkTarget)
		}
		t.row(string(file.Type), file.Mode, fileOwner(file), human.Size(file.Size), localTime(file.ModifiedAt), name)
	}
	return t.flush()
}

func fileOwner(file *proto.FileInfo) string { return fmt.Sprintf("%d:%d", file.UID, file.GID) }

func (o *Output) ShowFile(file *proto.FileInfo) error {
	t := o.table()
	t.field("Path", file.Path)
	t.field("Type", string(file.Type))
	t.field("Target", filename.Decode(file.LinkTarget))
	t.field("Size", fmt.Sprintf("%d bytes", file.Size))
	t.field("Mode", file.Mode)
	t.field("Owner", fileOwner(file))
	t.field("Modified", localTime(file.ModifiedAt))
	return t.flush()
}
