package digest

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestEachDifferenceChangesTheDigest(t *testing.T) {
	requests := []proto.ExecRequest{
		{}, {Script: "a"}, {Argv: []string{"a"}}, {Argv: []string{"a", ""}}, {Argv: []string{"", "a"}}, {Stdin: "a"},
		{Session: "a"}, {Cwd: "a"}, {User: "a"}, {Env: map[string]string{"a": ""}}, {Env: map[string]string{"": "a"}},
		{EmptyEnv: true}, {OpenStdin: true}, {Terminal: &proto.WindowSize{}}, {MergeStreams: true}, {Timeout: 1}, {MaxOutput: 1}, {NoRecord: true},
	}
	seen := map[uint64]proto.ExecRequest{}
	for _, req := range requests {
		if other, taken := seen[Of(&req)]; taken {
			t.Errorf("%+v has the digest of %+v", req, other)
		}
		seen[Of(&req)] = req
	}
}

func TestADigestIsStableAndIgnoresHowTheRequestIsSent(t *testing.T) {
	const stored = 0x9c176531d8d56424
	text := proto.ExecRequest{ID: "a", Script: "cat", Cwd: "/", Timeout: 5, Stdin: "hi", Terminal: &proto.WindowSize{Rows: 24}}
	encoded := text
	encoded.ID, encoded.Stdin, encoded.Encoding, encoded.Terminal = "b", "aGk=", proto.EncodingBase64, &proto.WindowSize{Rows: 50}
	if Of(&text) != stored || Of(&encoded) != stored {
		t.Errorf("got %#x and %#x, want %#x", Of(&text), Of(&encoded), uint64(stored))
	}
}
