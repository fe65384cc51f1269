package mcp

import (
	"strings"
	"testing"
)

func TestEdit(t *testing.T) {
	for name, c := range map[string]struct {
		content     string
		edit        editInput
		want, fails string
	}{
		"one match":              {content: "a\nb\nc", edit: editInput{Old: "b\n", New: "$1\\n"}, want: "a\n$1\\nc"},
		"a deletion":             {content: "ab", edit: editInput{Old: "a"}, want: "b"},
		"bytes that are no text": {content: "\xff\x00a", edit: editInput{Old: "a", New: "é"}, want: "\xff\x00é"},
		"lines that end in CRLF": {content: "a\r\nb\r\n", edit: editInput{Old: "a\nb", New: "a\r\nx\nb"}, want: "a\r\nx\r\nb\r\n"},
		"mixed line ends":        {content: "a\r\nb\nc\n", edit: editInput{Old: "b\nc", New: "c\nb"}, want: "a\r\nc\nb\n"},
		"all matches":            {content: "a a", edit: editInput{Old: "a", New: "aa", ReplaceAll: true}, want: "aa aa"},
		"two matches":            {content: "a\nb\na", edit: editInput{Old: "a"}, fails: "first at line 1 and last at line 3"},
		"matches that overlap":   {content: "aaa", edit: editInput{Old: "aa"}, fails: "more than once"},
		"no match":               {content: "\ta", edit: editInput{Old: " a"}, fails: "does not occur"},
		"nothing to look for":    {edit: editInput{New: "a"}, fails: "empty"},
		"a result too large":     {content: strings.Repeat("a", 1<<13), edit: editInput{Old: "a", New: strings.Repeat("b", 1<<12), ReplaceAll: true}, fails: "16 MiB"},
	} {
		got, _, err := c.edit.apply(c.content)
		if got != c.want || (err != nil) != (c.fails != "") || err != nil && !strings.Contains(err.Error(), c.fails) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}
