package session

import (
	"slices"
	"strings"
	"testing"
)

func label(text string) string { return "\x00TAG " + text + "\x00" }

func TestListenerReadsReportsHoweverTheyAreCut(t *testing.T) {
	sent := []byte("prompt$ " + label("started 1") + "\x00TAGS chatter" + label("ended 1") + "trap -- x DEBUG\n" + label("status 1 7 hix /a b\nc") +
		"export A=1\n" + label("exports 0") + "prompt$ " + label("ended 1") + label("status 1 0 hi /asked twice") + "last words")
	want := state{status: 7, flags: "hix", hooks: "trap -- x DEBUG\n", dir: "/a b\nc", exports: "export A=1\n"}
	for size := 1; size <= len(sent); size++ {
		l := newListener("TAG")
		p := l.next()
		for piece := range slices.Chunk(sent, size) {
			_, _ = l.Write(piece)
		}
		if got := l.last(); got != want || !isClosed(p.started) || !isClosed(p.ended) || string(l.remainder()) != "last words" {
			t.Fatalf("in pieces of %d: %+v, then %q", size, got, l.remainder())
		}
	}
}

func TestListenerIgnoresAnEarlierCommandsReport(t *testing.T) {
	l := newListener("TAG")
	l.next()
	p := l.next()
	if _, _ = l.Write([]byte(label("status 1 3 i /") + label("broken 1"))); isClosed(p.ended) {
		t.Error("the second command ended with the first one's report")
	}
}

func TestListenerIsBounded(t *testing.T) {
	l := newListener("TAG")
	p := l.next()
	_, _ = l.Write([]byte("export A=1\n" + label("exports 0")))
	for piece := range slices.Chunk([]byte(strings.Repeat("x", 3*maxBody)+label("exports 0")+label("status 1 3 i /")), 64<<10) {
		if _, _ = l.Write(piece); len(l.pending) > maxBody {
			t.Fatalf("it holds %d bytes", len(l.pending))
		}
	}
	if got := l.last(); got.exports != "export A=1\n" || got.status != 3 || !isClosed(p.ended) {
		t.Errorf("%.100q, status %d", got.exports, got.status)
	}
}
