package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/filename"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func (o *Output) ShowFiles(files []proto.FileInfo) error {
	t := o.table("TYPE", "MODE", "OWNER", "SIZE", "MODIFIED", "NAME")
	for i := range files {
		file := &files[i]
		// The first entry is in the listed directory, and those of deeper levels are shown by their path from there.
		name := filename.Decode(file.Name)
		if below, found := strings.CutPrefix(file.Path, strings.TrimSuffix(files[0].Path, files[0].Name)); found && below != "" {
			name = filename.Decode(below)
		}
		if file.LinkTarget != "" {
			name += " -> " + filename.Decode(file.LinkTarget)
		}
		t.row(string(file.Type), file.Mode, fileOwner(file), human.Size(file.Size), localTime(file.ModifiedAt), name)
	}
	return t.flush()
}

func fileOwner(file *proto.FileInfo) string {
	if file.Details != nil {
		return file.Details.Owner + ":" + file.Details.Group
	}
	return fmt.Sprintf("%d:%d", file.UID, file.GID)
}

// ShowFileEvent prints one line of a watch.
func (o *Output) ShowFileEvent(event *proto.FileEvent) error {
	return o.Say("%-10s %s", event.Change, filename.Decode(event.Name))
}

func (o *Output) ShowFile(file *proto.FileInfo) error {
	t := o.table()
	t.field("Path", file.Path)
	t.field("Type", string(file.Type))
	t.field("Target", filename.Decode(file.LinkTarget))
	t.field("Size", fmt.Sprintf("%d bytes", file.Size))
	t.field("Mode", file.Mode)
	t.field("Owner", fileOwner(file))
	t.field("Modified", localTime(file.ModifiedAt))
	if details := file.Details; details != nil {
		t.field("Leads to", filename.Decode(details.ResolvedPath))
		for _, name := range slices.Sorted(maps.Keys(details.Attributes)) {
			t.field("Attribute", filename.Decode(name+"="+details.Attributes[name]))
		}
	}
	return t.flush()
}
