package filename

import (
	"testing"
	"unicode/utf8"
)

func FuzzRoundTrip(f *testing.F) {
	for _, name := range []string{"", "a\xfe", "a\xff/é", "\ufffd", "\U0010FEFE", "\xf4\x8f\xbb", "\xc3\U0010FEA9"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if text := Encode(name); !utf8.ValidString(text) || Decode(text) != name {
			t.Errorf("%q became %q, and then %q", name, text, Decode(text))
		}
	})
}

func TestOrdinaryNamesStayAsTheyAre(t *testing.T) {
	for _, name := range []string{`a\376`, "a%FE", "é 日本\ufffd"} {
		if Encode(name) != name || Decode(name) != name {
			t.Errorf("%q is encoded as %q, and decoded as %q", name, Encode(name), Decode(name))
		}
	}
}
