package secret

import (
	"strings"
	"testing"
)

func TestMask(t *testing.T) {
	set := Set{}.WithEnv(map[string]string{
		"A": "abcd1234", "B": "1234wxyz", "DEBUG": "1", "CI": "true", "QUOTED": `say "hi"`, "KEY": "first line\nsecond line",
	})
	for text, want := range map[string]string{
		"1 true abcd1234.":              "1 true ***.",
		"abcd1234wxyz":                  "***",
		`{"text":"say \"hi\""}`:         `{"text":"***"}`,
		"first line\r\nsecond line\r\n": "***\r\n***\r\n",
		"abcd":                          "abcd",
	} {
		if got := set.Mask(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestNoCutLeavesAPieceOfASecret(t *testing.T) {
	const value = "SÉCRET-SÉCRET-2"
	set, text := Set{}.With(value), "..."+value+"..."
	for from := range len(text) {
		for to := from; to <= len(text); to++ {
			part := text[from:to]
			for _, part := range []string{part, string([]rune(part))} {
				if got := set.MaskPart(part, from > 0, to < len(text)); strings.Trim(got, ".*") != "" {
					t.Fatalf("%q became %q", part, got)
				}
			}
		}
	}
}

func TestASecretAcrossTwoLogLines(t *testing.T) {
	set, dots := Set{}.With("SECRET"), strings.Repeat(".", longLine)
	var lines Lines
	if got := lines.Mask(set, dots+"SEC") + lines.Mask(set, "RET.") + lines.Mask(set, "TS"); got != dots+"******.TS" {
		t.Errorf("got %q", strings.TrimLeft(got, "."))
	}
}
