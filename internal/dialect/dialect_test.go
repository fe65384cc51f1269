package dialect

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// The routes themselves are tested against a real agent, in e2e.

func TestBodyCoercesAsPydanticDoes(t *testing.T) {
	body, err := ParseBody([]byte("\ufeff" + `{"timeout":"0.0001","shell":"False","check":1,"cwd":null,"later":[1]}`))
	if err != nil {
		t.Fatal(err)
	}
	if body.Seconds("timeout", 9) != 1 || body.Bool("shell") || !body.Bool("check") || body.String("cwd", "/") != "/" || body.Err() != nil {
		t.Errorf("misread, with problems %v", body.Err())
	}
}

func TestBodyListsEveryProblem(t *testing.T) {
	body, err := ParseBody([]byte(`{"timeout":"soon","shell":"perhaps","cwd":7,"check":"loud"}`))
	if err != nil {
		t.Fatal(err)
	}
	body.Require("command")
	body.Seconds("timeout", 0)
	body.Bool("shell")
	body.String("cwd", "")
	body.Choice("check", "raise", "silent")
	want := "body.command: Field required; body.timeout: Input should be a valid number, zero or more; body.shell: Input should be a valid boolean; " +
		"body.cwd: Input should be a valid string; body.check: Input should be 'raise' or 'silent'"
	if got := body.Err(); got == nil || got.Error() != want {
		t.Errorf("got %v", got)
	}
	for _, text := range []string{"", "null", "[]", "{", "{\"content\":\"caf\xe9\"}"} {
		if _, err := ParseBody([]byte(text)); !errors.As(err, new(Invalid)) {
			t.Errorf("ParseBody(%q) = %v", text, err)
		}
	}
}

func TestOnlyRockletHasATimeoutByDefault(t *testing.T) {
	for _, c := range []struct {
		dialect Dialect
		body    string
		want    proto.Millis
	}{{Rocklet, `{}`, 1_200_000}, {Rocklet, `{"timeout":null}`, 0}, {SWEReX, `{}`, 0}} {
		body, _ := ParseBody([]byte(c.body))
		if got := (Call{Dialect: c.dialect}).execRequest(body).Timeout; got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestDecodeText(t *testing.T) {
	for _, c := range []struct {
		data, codec, errors, want string
		class                     Class
	}{
		{data: "a\r\nb\rc", codec: "utf-8", errors: "strict", want: "a\nb\nc"},
		{data: "a\xffb", codec: "UTF8", errors: "ignore", want: "ab"},
		{data: "a\xffb", codec: "utf_8", errors: "replace", want: "a\ufffdb"},
		{data: "é", codec: "ascii", errors: "backslashreplace", want: `\xc3\xa9`},
		{data: "\xef\xbb\xbfa", codec: "utf-8-sig", errors: "strict", want: "a"},
		{data: "\xe9\x80", codec: "latin-1", errors: "strict", want: "é\u0080"},
		{data: "\xe9\x80", codec: "cp1252", errors: "strict", want: "é€"},
		{data: "\xfe\xff\x00a", codec: "utf-16", errors: "strict", want: "a"},
		{data: "\xff\xfe\x3d\xd8\x00\xde\r\x00\n\x00", codec: "utf-16", errors: "strict", want: "😀\n"},
		{data: "\x3d\xd8a\x00b", codec: "utf-16-le", errors: "backslashreplace", want: `\x3d\xd8a\x62`},
		{data: strings.Repeat("é\r\n", 20_000), codec: "utf-8", errors: "strict", want: strings.Repeat("é\n", 20_000)},
		{data: "\x00", codec: "utf-16-be", errors: "strict", class: classDecode},
		{data: "a\xff", codec: "utf-8", errors: "strict", class: classDecode},
		{data: "a", codec: "klingon", errors: "strict", class: classLookup},
		{data: "a", codec: "utf-8", errors: "shrug", class: classLookup},
	} {
		text, err := newText([]byte(c.data), c.codec, c.errors)
		if got, _ := text.MarshalText(); string(got) != c.want || (err != nil) != (c.class != "") || err != nil && ExceptionOf(err).Class != c.class {
			t.Errorf("%.50q as %s, %s: got %.50q, %v", c.data, c.codec, c.errors, got, err)
		}
	}
}

func TestTexts(t *testing.T) {
	for _, c := range [][2]string{
		{repr("a\n\t\x00\\é"), `'a\n\t\x00\\é'`},
		{repr("it's"), `"it's"`},
		{repr(`'"`), `'\'"'`},
		{joinCut([]byte("ab"), []byte("yz"), 26), "ab\n[bulkhead: 22 bytes of output were cut here]\nyz"},
		{joinCut([]byte("abc"), []byte("bcd"), 4), "abcd"},
		{joinCut([]byte("a\xff\x00"), nil, 3), "a\\xff\x00"},
		{SWEReX.sessionText(" \x1b[1;31ma\x1b[0m\nb\r\n"), " a\nb\r\n"},
		{Rocklet.sessionText("a\nb\n"), "a\r\nb"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestLongRepliesAreWrittenAsTheyWouldBeWhole(t *testing.T) {
	one, two := strings.Repeat("é\x00\"", pieceSize), strings.Repeat("😀<", pieceSize)
	for _, reply := range []Long{
		ExecuteReply{Stdout: one, Stderr: two}, ExecuteReply{Stdout: "short", Stderr: two}, RunReply{Output: one, ExpectString: two},
		(&Exception{Message: one, Extra: ExtraInfo{Output: two}}).Envelope(), (&Exception{}).Envelope(),
	} {
		var written bytes.Buffer
		if err := reply.WriteJSON(&written); err != nil || !bytes.Equal(written.Bytes(), encode(reply)) {
			t.Errorf("%T was written as %.200s: %v", reply, &written, err)
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	call := Call{Memory: &Memory{}}
	for i := range 2 * memoryLimit {
		call.setNote(strconv.Itoa(i), sessionNote{closed: true})
	}
	if n := len(call.Memory.sessions); n != memoryLimit || !call.note(strconv.Itoa(2*memoryLimit-1)).closed {
		t.Errorf("%d notes are kept, or the newest is not", n)
	}
}

func TestOnlyTheSDKsIdleSessionsAreClosedForRoom(t *testing.T) {
	name := func(n int) string { return fmt.Sprintf("bash-%019d", n) }
	sessions := []proto.Session{{Name: "bash-1", PID: 2}, {Name: "mine", PID: 3}, {Name: name(0), PID: 4, CommandID: "running"}}
	for n := 1; n < 100; n++ {
		sessions = append(sessions, proto.Session{Name: name(n), PID: 100 + n, CreatedAt: time.Unix(int64(n), 0)})
	}
	polled := []proto.Command{{Session: name(1), StartedAt: time.Unix(500, 0)}}
	job := []proto.Process{{PID: 900, PPID: 102}}
	var want []string
	for n := range evictions {
		want = append(want, name(3+n))
	}
	if diff := cmp.Diff(want, abandoned(sessions, polled, job)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
