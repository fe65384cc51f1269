package mcp

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// maxEdit bounds the file that an edit holds in memory, before and after.
const maxEdit = 16 << 20

type editInput struct {
	fileTarget
	Old        string `json:"old_string" jsonschema:"the exact text to replace, with its indentation; it must occur once"`
	New        string `json:"new_string" jsonschema:"the text to put in its place"`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"replace every occurrence"`
}

func (t *toolbox) editFile(ctx context.Context, in editInput) (string, error) {
	t.editing.Lock()
	defer t.editing.Unlock()
	box, q := t.box(in.target), proto.FileQuery{Path: in.Path}
	file, err := box.ReadFile(ctx, q)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxEdit+1))
	if err != nil {
		return "", err
	}
	edited, summary, err := in.apply(string(content))
	if err != nil {
		return "", fmt.Errorf("cannot edit %s: %w", in.Path, err)
	}
	info, err := box.WriteFile(ctx, q, strings.NewReader(edited))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Replaced %s of %s.", summary, info.Path), nil
}

// apply returns the edited content, and says what it replaced. It leaves every other byte as it is.
func (in editInput) apply(content string) (edited, summary string, err error) {
	before, after := in.Old, in.New
	// A model writes \n also for a file whose lines end in \r\n.
	if lines := strings.Count(content, "\n"); lines > 0 && lines == strings.Count(content, "\r\n") {
		toCRLF := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		before, after = toCRLF.Replace(before), toCRLF.Replace(after)
	}
	first, last, matches := strings.Index(content, before), strings.LastIndex(content, before), strings.Count(content, before)
	lineAt := func(offset int) int { return 1 + strings.Count(content[:offset], "\n") }
	switch {
	case before == "":
		return "", "", proto.CodeInvalidRequest.Errorf("old_string is empty").WithHint("give the text to replace, or call write_file")
	case len(content) > maxEdit || len(content)+matches*(len(after)-len(before)) > maxEdit:
		return "", "", proto.CodeTooLarge.Errorf("it has, or would have, more than %s", human.Size(maxEdit)).WithHint("call exec, with sed or a script")
	case first < 0:
		return "", "", proto.CodeInvalidRequest.Errorf("old_string does not occur in it").WithHint("call read_file, and copy the text exactly, with its indentation")
	case first == last:
		summary = fmt.Sprintf("the text at line %d", lineAt(first))
	case in.ReplaceAll:
		summary = fmt.Sprintf("%d occurrences in lines %d to %d", matches, lineAt(first), lineAt(last))
	default:
		return "", "", proto.CodeInvalidRequest.Errorf("old_string occurs more than once, first at line %d and last at line %d", lineAt(first), lineAt(last)).
			WithHint("add the lines around it, or set replace_all")
	}
	return strings.ReplaceAll(content, before, after), summary, nil
}
