package agentconn

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestListGivesUpOnALargeItemEarly(t *testing.T) {
	small := strings.Repeat(`{"pid":1},`, ObjectLimit/4)
	if items, err := decodeList(strings.NewReader("["+small+`{"pid":1}]`), CheckProcess); len(items) != ObjectLimit/4+1 || err != nil {
		t.Errorf("a long list of small items gave %d, %v", len(items), err)
	}
	large := strings.NewReader(strings.Repeat("x", 8*ObjectLimit))
	_, err := decodeList(io.MultiReader(strings.NewReader("["+small+`{"args":"`), large), CheckProcess)
	if read := large.Size() - int64(large.Len()); !errors.Is(err, proto.CodeBadAgentReply) || read > 2*ObjectLimit {
		t.Errorf("read %d bytes of one item, and ended with %v", read, err)
	}
}

// Reading item by item must agree with reading the list at once.
func FuzzList(f *testing.F) {
	for _, seed := range []string{`[]`, `[{"name":"a","type":"file"}, {"name":"b","type":"symlink"}]`, `[{"name":"..","type":"file"}]`, `[] []`, `[{},`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := decodeList(strings.NewReader(text), CheckListedFile)
		var want []proto.FileInfo
		valid := json.Unmarshal([]byte(text), &want) == nil && want != nil
		for _, file := range want {
			valid = valid && CheckListedFile(&file) == nil
		}
		if valid && !cmp.Equal(got, want) || !valid && !errors.Is(err, proto.CodeBadAgentReply) {
			t.Errorf("got %+v, %v; want %+v, valid %v", got, err, want, valid)
		}
	})
}

// What passes holds one thing, about this command, and passes again as it is sent on.
func FuzzControl(f *testing.F) {
	for _, seed := range []string{
		`{"type":"started","started":{"id":"c","state":"running"},"error":{"code":"forbidden"}}`,
		`{"type":"result","result":{"id":"c","outcome":"exited","exit_code":0,"encoding":"base64","stdout":"YQ==","limits_hit":["disk"]}}`,
		`{"type":"result","result":{"id":"c","outcome":"not_started","error":{"code":"pid_limit"}}}`,
		`{"type":"error","error":{"code":"sandbox_not_found"}}`,
		`{"type":"gap","gap":{"stream":"stdout","offset":1,"bytes":2}}`,
		`{"type":"newer","result":{"id":"other"}}`,
	} {
		f.Add([]byte(seed))
	}
	check := func(c *proto.Control) error { return CheckControl("c", c) }
	f.Fuzz(func(t *testing.T, message []byte) {
		c, err := Decode(message, check)
		if err != nil {
			if !errors.Is(err, proto.CodeBadAgentReply) {
				t.Errorf("%v has the wrong code", err)
			}
			return
		}
		if *c == (proto.Control{}) {
			return // it is of a newer type, and is dropped
		}
		sent, err := json.Marshal(c)
		var fields map[string]json.RawMessage
		if err = errors.Join(err, json.Unmarshal(sent, &fields)); err != nil || len(fields) != 2 || fields[string(c.Type)] == nil {
			t.Fatalf("it is sent on as %s, %v", sent, err)
		}
		if c.Result != nil && (c.Result.ID != "c" || uint(c.Result.ExitStatus()) > 255) || c.Started != nil && c.Started.ID != "c" {
			t.Errorf("%s passes", sent)
		}
		if _, err := Decode(sent, check); err != nil {
			t.Errorf("%s does not pass again: %v", sent, err)
		}
	})
}
