package human

import (
	"bytes"
	"encoding/json"
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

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
	for _, text := range []string{"", "lots", "-1g", "1,5g", "5x", "99999999999p", "nan", "inf", "0.5"} {
		if got, err := ParseSize(text); !errors.Is(err, proto.CodeInvalidRequest) {
			t.Errorf("ParseSize(%q) = %d, %v; want a refusal", text, got, err)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1h 30m": 90 * time.Minute, "90": 90 * time.Second, "0.5": time.Second / 2,
		"7d": 168 * time.Hour, "1d12h": 36 * time.Hour, "5M": 5 * time.Minute, "10 min": 10 * time.Minute, "2 hours": 2 * time.Hour,
		"2hrs": 2 * time.Hour, "1day": 24 * time.Hour, "30 seconds": 30 * time.Second, "250ms": 250 * time.Millisecond,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "soon", "-5s", "1d30", "1e99", "nan", "d", "1 30m"} {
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
		"14:35":                       "2026-03-01T12:35:00Z",
		"2:02 pm":                     "2026-03-01T12:02:00Z",
		"12:02 UTC":                   "2026-03-01T12:02:00Z",
		"01:00+13:00":                 "2026-03-01T12:00:00Z",
		"2026-02-01 10:00:07,250":     "2026-02-01T08:00:07.25Z",
		"2026-02-01 10:00:07 +0800":   "2026-02-01T02:00:07Z",
		"2026/02/01 10:00:07":         "2026-02-01T08:00:07Z",
		"1772366400":                  "2026-03-01T12:00:00Z",
		"90":                          "2026-03-01T12:28:30Z",
		"30m":                         "2026-03-01T12:00:00Z",
		"2 hours ago":                 "2026-03-01T10:30:00Z",
		"now":                         "2026-03-01T12:30:00Z",
	} {
		if got, err := ParseTime(text, now); got.UTC().Format(time.RFC3339Nano) != want || err != nil {
			t.Errorf("ParseTime(%q) = %v, %v; want %s", text, got.UTC(), err, want)
		}
	}
	for _, text := range []string{"", "01/02/2026", "25:00", "2026-13-01", "14 02", "14:02 CST", "1772366400000"} {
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

// What is read must come back the same from the plainest way to write it.
func FuzzParsers(f *testing.F) {
	for _, seed := range []string{"1.5G", "1d12h", "2026-02-01T10:00:00Z", "2:02 pm +0800", "2 hours ago", "1772366400.5"} {
		f.Add(seed)
	}
	now := time.Date(2026, 3, 1, 14, 30, 0, 0, time.FixedZone("", -7*3600))
	f.Fuzz(func(t *testing.T, text string) {
		size, sizeErr := ParseSize(text)
		if again, err := ParseSize(strconv.FormatInt(size, 10)); size < 1<<53 && (again != size || err != nil) {
			t.Errorf("the size %d is read back as %d, %v", size, again, err)
		}
		d, durationErr := ParseDuration(text)
		if again, err := ParseDuration(d.String()); again != d || err != nil {
			t.Errorf("the duration %v is read back as %v, %v", d, again, err)
		}
		moment, timeErr := ParseTime(text, now)
		wire, err := moment.MarshalText()
		if again, _ := ParseTime(string(wire), now); !again.Equal(moment) || err != nil {
			t.Errorf("the time %v is read back as %v, %v", moment, again, err)
		}
		if timeErr == nil && len(text) < len(time.DateOnly) && moment.Sub(now) > soon {
			t.Errorf("with no date, the time is %v", moment)
		}
		for _, err := range []error{sizeErr, durationErr, timeErr} {
			if err != nil && (!errors.Is(err, proto.CodeInvalidRequest) || proto.ErrorOf(err).Hint == "") {
				t.Errorf("%v has no code or no hint", err)
			}
		}
	})
}

func FuzzText(f *testing.F) {
	f.Add("a\x1b[2J\xff\u009b\u202eé", uint8(8))
	f.Fuzz(func(t *testing.T, text string, limit uint8) {
		unsafe := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
		if safe := Escape(text); strings.ContainsFunc(safe, unsafe) || !utf8.ValidString(safe) || Escape(safe) != safe {
			t.Errorf("escaped to %q", safe)
		}
		if cut := Cut(text, int(limit)); len(cut) > int(limit)+len("…") || utf8.ValidString(text) && !utf8.ValidString(cut) {
			t.Errorf("cut to %q", cut)
		}
		encoded, _ := json.Marshal(text)
		safe := EscapeJSON(encoded)
		var before, after string
		if err := errors.Join(json.Unmarshal(encoded, &before), json.Unmarshal(safe, &after)); err != nil || before != after || bytes.ContainsFunc(safe, unsafe) {
			t.Errorf("%s is escaped to %s: %v", encoded, safe, err)
		}
	})
}

func TestMeasuredHasThreeDigits(t *testing.T) {
	for d, want := range map[time.Duration]string{
		199_400: "0.199 ms", 999_400_000: "999 ms", 999_700_000: "1 s", 16_240_000_000: "16.2 s",
	} {
		if got := Measured(d); got != want {
			t.Errorf("%v gave %q, want %q", d, got, want)
		}
	}
}
