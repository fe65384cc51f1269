package render

import (
	"io"
	"os"

	"golang.org/x/term"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func pageWidth(w io.Writer) int {
	const narrowest, widest = 60, 100
	if fd, ok := TerminalOf(w); ok {
		if width, _, err := term.GetSize(fd); err == nil && width > 0 {
			return min(max(width, narrowest), widest)
		}
	}
	return widest
}

// TerminalOf returns the descriptor of a stream that is a terminal.
func TerminalOf(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

func IsTerminal(stream any) bool {
	_, ok := TerminalOf(stream)
	return ok
}

// TerminalSize returns the size of the first stream that is a terminal, or 80 by 24 if none is.
func TerminalSize(streams ...any) *proto.WindowSize {
	for _, stream := range streams {
		if fd, ok := TerminalOf(stream); ok {
			if cols, rows, err := term.GetSize(fd); err == nil && cols > 0 && rows > 0 {
				return &proto.WindowSize{Rows: uint16(rows), Cols: uint16(cols)}
			}
		}
	}
	return &proto.WindowSize{Rows: 24, Cols: 80}
}
