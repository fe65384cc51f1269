package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func (t *toolbox) addFileTools() {
	add(t, "read_file", reads, "Read a text file in a sandbox. A long one comes a page at a time, and the reply says where to go on.", t.readFile)
	add(t, "write_file", destroys, "Make or replace a text file in a sandbox, with its parent directories.", t.writeFile)
	add(t, "edit_file", destroys, "Replace one exact string in a file in a sandbox. It changes nothing unless the string occurs exactly once.", t.editFile)
	add(t, "list_files", reads, "List a directory in a sandbox.", t.listFiles)
	add(t, "remove_file", destroys, "Remove a file or directory in a sandbox. It works when the sandbox is out of memory, processes or disk.", t.removeFile)
}

type fileTarget struct {
	target
	Path string `json:"path" jsonschema:"path in the sandbox; a relative one starts where commands do"`
}

type readInput struct {
	fileTarget
	StartLine int `json:"start_line,omitempty" jsonschema:"first line to read, from 1"`
}

func (t *toolbox) readFile(ctx context.Context, in readInput) (string, error) {
	file, err := t.box(in.target).ReadFile(ctx, proto.FileQuery{Path: in.Path})
	if err != nil {
		return "", err
	}
	defer file.Close()
	return readPage(file, max(in.StartLine, 1))
}

// readPage returns the whole lines, from the first on, that fit a page.
func readPage(file io.Reader, first int) (string, error) {
	r := bufio.NewReader(file)
	for line := 1; line < first; {
		switch _, err := r.ReadSlice('\n'); {
		case err == nil:
			line++
		case errors.Is(err, io.EOF):
			return fmt.Sprintf("[the file ends before line %d]", first), nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return "", err
		}
	}
	page, err := io.ReadAll(io.LimitReader(r, pageSize+1))
	switch {
	case err != nil:
		return "", err
	case bytes.IndexByte(page, 0) >= 0:
		return "", proto.CodeUnsupported.Errorf("cannot show a binary file").WithHint("look at it with exec, by `od -c` or `file`")
	case len(page) == 0:
		return fmt.Sprintf("[the file ends before line %d]", first), nil
	case len(page) <= pageSize:
		return string(page), nil
	}
	whole := page[:bytes.LastIndexByte(page, '\n')+1]
	if len(whole) == 0 {
		return fmt.Sprintf("%s\n[line %d is cut here; go on with start_line %d]", human.Cut(string(page), pageSize), first, first+1), nil
	}
	return fmt.Sprintf("%s[go on with start_line %d]", whole, first+bytes.Count(whole, []byte("\n"))), nil
}

type writeInput struct {
	fileTarget
	Content string `json:"content" jsonschema:"the whole content"`
	Mode    string `json:"mode,omitempty" jsonschema:"permissions in octal, such as 0755"`
}

func (t *toolbox) writeFile(ctx context.Context, in writeInput) (string, error) {
	info, err := t.box(in.target).WriteFile(ctx, proto.FileQuery{Path: in.Path, Mode: in.Mode}, strings.NewReader(in.Content))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Wrote %d bytes to %s.", info.Size, info.Path), nil
}

type listInput struct {
	target
	Path string `json:"path,omitempty" jsonschema:"directory to list; default: where commands start"`
}

func (t *toolbox) listFiles(ctx context.Context, in listInput) (string, error) {
	files, err := t.box(in.target).ListFiles(ctx, proto.FileQuery{Path: cmp.Or(in.Path, ".")})
	return listing(files, "The directory is empty.", func(f proto.FileInfo) string {
		switch f.Type {
		case proto.FileDirectory:
			return f.Name + "/"
		case proto.FileSymlink:
			return f.Name + " -> " + f.LinkTarget
		default:
			return fmt.Sprintf("%s (%s, %s)", f.Name, human.Size(f.Size), f.Mode)
		}
	}), err
}

type removeInput struct {
	fileTarget
	Recursive bool `json:"recursive,omitempty" jsonschema:"remove a directory with all that it holds"`
}

func (t *toolbox) removeFile(ctx context.Context, in removeInput) (string, error) {
	return "Removed.", t.box(in.target).RemoveFile(ctx, proto.FileQuery{Path: in.Path, Recursive: in.Recursive})
}
