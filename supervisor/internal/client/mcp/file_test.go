package mcp

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestPagesAddUpToTheFile(t *testing.T) {
	var file, read strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&file, "%d %s\n", i, strings.Repeat("é", i*7%61))
	}
	file.WriteString(strings.Repeat("x", 9000) + "\nno newline")
	for line, more := 1, true; more; {
		page, err := readPage(strings.NewReader(file.String()), line)
		if err != nil || len(page) > pageSize+50 {
			t.Fatalf("from line %d: %d bytes, %v", line, len(page), err)
		}
		var next string
		page, next, more = strings.Cut(page, "[go on with start_line ")
		read.WriteString(page)
		line, _ = strconv.Atoi(strings.TrimSuffix(next, "]"))
	}
	if read.String() != file.String() {
		t.Errorf("the pages hold %d bytes, and differ from the file's %d", read.Len(), file.Len())
	}
}

func TestOddFiles(t *testing.T) {
	long := strings.Repeat("x", 3*pageSize) + "\nnext\n"
	for _, c := range []struct {
		file  string
		first int
		want  string
	}{
		{"", 1, "[the file ends before line 1]"},
		{"a\nb", 5, "[the file ends before line 5]"},
		{long, 1, "x…\n[line 1 is cut here; go on with start_line 2]"},
		{long, 2, "next\n"},
	} {
		if got, err := readPage(strings.NewReader(c.file), c.first); err != nil || !strings.HasSuffix(got, c.want) {
			t.Errorf("%.10q from line %d: got %.80q, %v; want it to end in %q", c.file, c.first, got, err, c.want)
		}
	}
	if _, err := readPage(strings.NewReader("\x7fELF\x00"), 1); err == nil {
		t.Error("a binary file was shown")
	}
}

func TestLongListingCountsWhatItLeavesOut(t *testing.T) {
	got := listing(make([]int, 10_000), "", func(int) string { return "a\nforged" })
	shown := strings.Count(got, "\n") - 1
	if len(got) > pageSize+100 || !strings.HasSuffix(got, fmt.Sprintf("[%d more are not shown]\n", 10_000-shown)) {
		t.Errorf("%d bytes that end in %q", len(got), got[len(got)-40:])
	}
}
