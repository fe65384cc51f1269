package dialect

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"iter"
	"sync"
)

// pieceSize is how much text is decoded or encoded at a time.
const pieceSize = 16 << 10

// A Long reply may hold a file or a command's output, which JSON can make six times as
// long. It writes itself a piece at a time, for a server that has little memory.
type Long interface{ WriteJSON(io.Writer) error }

// WriteJSON makes it [Long].
func (r ExecuteReply) WriteJSON(w io.Writer) error { return writeAround(w, &r, &r.Stdout, &r.Stderr) }

// WriteJSON makes it [Long].
func (r RunReply) WriteJSON(w io.Writer) error { return writeAround(w, &r, &r.Output, &r.ExpectString) }

// WriteJSON makes it [Long].
func (e Envelope) WriteJSON(w io.Writer) error {
	return writeAround(w, &e, &e.Rocklet.Message, &e.Rocklet.ExtraInfo.Output, &e.SWEReX.Message, &e.SWEReX.ExtraInfo.Output)
}

// WriteJSON makes it [Long].
func (r ReadReply) WriteJSON(w io.Writer) error {
	if err := writeText(w, []byte(`{"content":"`), r.Content.Pieces); err != nil {
		return err
	}
	_, err := io.WriteString(w, `"}`)
	return err
}

// token stands for a long text. No reply holds it otherwise, since none ever shows it.
var token = sync.OnceValue(rand.Text)

// writeAround encodes reply with the token in place of each long field, and writes the
// field where the token came out. The fields are given in the order that JSON has them.
func writeAround(w io.Writer, reply any, fields ...*string) error {
	var texts []string
	for _, field := range fields {
		if len(*field) > pieceSize {
			texts, *field = append(texts, *field), token()
		}
	}
	rest := encode(reply)
	for _, text := range texts {
		var before []byte
		before, rest, _ = bytes.Cut(rest, []byte(token()))
		if err := writeText(w, before, piecesOf(text)); err != nil {
			return err
		}
	}
	_, err := w.Write(rest)
	return err
}

// writeText writes before, and then text as the inside of a JSON string.
func writeText(w io.Writer, before []byte, text iter.Seq[string]) error {
	if _, err := w.Write(before); err != nil {
		return err
	}
	for piece := range text {
		quoted := encode(piece)
		if _, err := w.Write(quoted[len(`"`) : len(quoted)-len("\"\n")]); err != nil {
			return err
		}
	}
	return nil
}

// piecesOf cuts text between characters.
func piecesOf(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start := 0
		for at := range text {
			if at-start >= pieceSize {
				if !yield(text[start:at]) {
					return
				}
				start = at
			}
		}
		yield(text[start:])
	}
}

func encode(value any) []byte {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // these hold only text and whole numbers
	return encoded.Bytes()
}
