package human

import (
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"512m": 512 << 20, "512MiB": 512 << 20, "512Mi": 512 << 20, "512 MB": 512 << 20, "1.5G": 3 << 29, "4096": 4096, "0": 0,
	} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "lots", "-1g", "1,5g", "5x", "99999999999p", "nan", "inf"} {
		if got, err := ParseSize(text); !errors.Is(err, proto.CodeInvalidRequest) {
			t.Errorf("ParseSize(%q) = %d, %v; want a refusal", text, got, err)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1h 30m": 90 * time.Minute, "90": 90 * time.Second, "0.5": time.Second / 2,
		"7d": 168 * time.Hour, "1d12h": 36 * time.Hour, "5M": 5 * time.Minute, "10 min": 10 * time.Minute, "2 hours": 2 * time.Hour,
		"1day": 24 * time.Hour, "30 seconds": 30 * time.Second, "250ms": 250 * time.Millisecond,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "soon", "-5s", "1d30", "1e99", "nan", "d"} {
		if got, err := ParseDuration(text); !errors.Is(err, proto.CodeInvalidRequest) {
			t.Errorf("ParseDuration(%q) = %v, %v; want a refusal", text, got, err)
		}
	}
}

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 3, 1, 14, 30, 0, 0, time.FixedZone("", 2*3600))
	for text, want := range map[string]string{
		"2026-02-01T10:00:00Z":        "2026-02-01T10:00:00Z",
		"2026-02-01T10:00:00.5+01:00": "2026-02-01T09:00:00.5Z",
		"2026-02-01 10:00":            "2026-02-01T08:00:00Z",
		"2026-02-01t10:00:07":         "2026-02-01T08:00:07Z",
		"2026-02-01":                  "2026-01-31T22:00:00Z",
		"14:02":                       "2026-03-01T12:02:00Z",
		"23:50:10":                    "2026-02-28T21:50:10Z",
		"30m":                         "2026-03-01T12:00:00Z",
		"2 hours ago":                 "2026-03-01T10:30:00Z",
		"now":                         "2026-03-01T12:30:00Z",
	} {
		if got, err := ParseTime(text, now); got.UTC().Format(time.RFC3339Nano) != want || err != nil {
			t.Errorf("ParseTime(%q) = %v, %v; want %s", text, got.UTC(), err, want)
		}
	}
	for _, text := range []string{"", "01/02/2026", "25:00", "2026-13-01"} {
		if got, err := ParseTime(text, now); !errors.Is(err, proto.CodeInvalidRequest) {
			t.Errorf("ParseTime(%q) = %v, %v; want a refusal", text, got, err)
		}
	}
}

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{Size(256 << 20), "256 MiB"},
		{Size(3 << 29), "1.5 GiB"},
		{Size(1023), "1023 B"},
		{Duration(1234 * time.Millisecond), "1.2s"},
		{Duration(2 * time.Minute), "2m"},
		{Duration(125 * time.Minute), "2h5m"},
		{Duration(time.Hour), "1h"},
		{Escape("a\x1b[2J\n\xff\u202eé\\"), `a\x1b[2J\n\xff\u202eé\`},
		{Cut("héllo", 2), "h…"},
		{Cut("hello", 5), "hello"},
		{Quote("sh", "-c", "echo it's"), `sh -c 'echo it'\''s'`},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestAShellReadsQuotedWordsBack(t *testing.T) {
	words := []string{"", "a b", "$HOME", "`x`", "it's", "*", "~", "a\nb", "#", `\`, "k=v", "é"}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\0' `+Quote(words...)).Output()
	if want := strings.Join(words, "\x00") + "\x00"; string(out) != want || err != nil {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{"1.5G", "1d12h", "2026-02-01T10:00:00Z", "14:02", "2 hours ago", "\x1b\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := ParseSize(text); err == nil && size < 0 {
			t.Errorf("size %d", size)
		}
		if d, err := ParseDuration(text); err == nil && d < 0 {
			t.Errorf("duration %v", d)
		}
		if _, err := ParseTime(text, time.Unix(1e9, 0)); err != nil && !errors.Is(err, proto.CodeInvalidRequest) {
			t.Errorf("error %v has no code", err)
		}
		if safe := Escape(text); strings.ContainsFunc(safe, unicode.IsControl) {
			t.Errorf("escaped to %q", safe)
		}
	})
}
