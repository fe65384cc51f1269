package session

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func label(text string) string { return "\x00TAG " + text + "\x00" }

func TestReportReaderReadsReportsHoweverTheyAreCut(t *testing.T) {
	sent := []byte("prompt$ " + label("started 1") + "\x00TAGS chatter" + label("ended 1") + "trap -- x DEBUG\n" + label("status 1 7 hix /a b\nc") +
		"export A=1\n" + label("exports 0") + "prompt$ " + label("ended 1") + label("status 1 0 hi /asked twice") + "exit trap")
	want := state{status: 7, flags: "hix", hooks: "trap -- x DEBUG\n", dir: "/a b\nc", exports: "export A=1\n"}
	for size := 1; size <= len(sent); size++ {
		l := newReportReader("TAG")
		p := l.next()
		for piece := range slices.Chunk(sent, size) {
			_, _ = l.Write(piece)
		}
		if got := l.last(); got != want || !isClosed(p.started) || !isClosed(p.ended) || string(l.remainder()) != "exit trap" {
			t.Fatalf("in pieces of %d: %+v, then %q", size, got, l.remainder())
		}
	}
}

func TestReportReaderIgnoresAnEarlierCommandsReport(t *testing.T) {
	l := newReportReader("TAG")
	l.next()
	p := l.next()
	if _, _ = l.Write([]byte(label("status 1 3 i /") + label("broken 1"))); isClosed(p.ended) {
		t.Error("the second command ended with the first one's report")
	}
}

func TestReportReaderGivesNoStatusToACommandThatNeverStarted(t *testing.T) {
	for sent, want := range map[string]string{
		label("started 1") + label("status 1 0 i /"): "",
		label("status 1 130 i /"):                    "",
		label("status 1 0 i /"):                      notRunLost,
		label("started 1") + label("broken 1"):       notRunBroken,
	} {
		l := newReportReader("TAG")
		p := l.next()
		if _, _ = l.Write([]byte(sent)); !isClosed(p.ended) || p.notRun != want {
			t.Errorf("%q gave %q, want %q", sent, p.notRun, want)
		}
	}
}

func TestReportReaderIsBounded(t *testing.T) {
	l := newReportReader("TAG")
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

// FuzzReportReader checks that what a shell is taken to have said does not depend on how it arrives.
func FuzzReportReader(f *testing.F) {
	f.Add(label("started 1")+"$ "+label("ended 1")+"hook"+label("status 1 7 hi /a")+"export A\n"+label("exports 0")+"bye", uint8(3))
	f.Add(label("started 1")+label("started 1")+label("broken 1")+label("broken 1")+"\x00TAG \x00TAG dir 0 /\x00", uint8(0))
	f.Add(label("exports 0")+label("status 1")+"\x00TAG", uint8(1))
	f.Fuzz(func(t *testing.T, sent string, size uint8) {
		read := func(size int) string {
			l := newReportReader("TAG")
			p := l.next()
			for piece := range slices.Chunk([]byte(sent), size) {
				_, _ = l.Write(piece)
			}
			return fmt.Sprintf("%#v %v %v %v %q", l.last(), isClosed(p.started), isClosed(p.ended), p.notRun, l.remainder())
		}
		if whole, cut := read(len(sent)+1), read(int(size)+1); whole != cut {
			t.Errorf("whole: %s\ncut:   %s", whole, cut)
		}
	})
}
