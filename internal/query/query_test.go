package query

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestRoundTripKeepsTextAsText(t *testing.T) {
	want := proto.LogQuery{
		Keywords: []string{"a|b", "x&follow=true", "100% ;#"},
		Since:    time.Date(2026, 3, 1, 14, 2, 0, 5, time.FixedZone("", 3600)),
		Context:  2,
	}
	got, err := Decode[proto.LogQuery](Encode(want).Encode())
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, difference %s", err, diff)
	}
}

func TestEmbeddedFieldsAndBareFlags(t *testing.T) {
	command, err := Decode[proto.CommandQuery]("wait_ms=250&encoding=base64")
	if err != nil || command.Wait != 250 || command.Encoding != proto.EncodingBase64 {
		t.Errorf("got %+v, %v", command, err)
	}
	if list, err := Decode[proto.SandboxQuery]("all"); err != nil || !list.All {
		t.Errorf("got %+v, %v", list, err)
	}
}

func TestBadQueriesNameTheParameter(t *testing.T) {
	for raw, want := range map[string]string{
		"after=1":      `"after"`,
		"since=monday": "RFC 3339",
		"last=-1":      `last="-1"`,
		"follow=maybe": "true or false",
		"last=%zz":     "cannot read the query",
	} {
		_, err := Decode[proto.LogQuery](raw)
		if !errors.Is(err, proto.CodeInvalidRequest) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an invalid request with %s", raw, err, want)
		}
	}
}
