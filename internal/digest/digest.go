// Package digest tells the retry of a command from another command that was given the same id.
package digest

import (
	"bufio"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Of returns the digest of a request, which is never zero. It covers every field but the id, the
// encoding and the terminal's size, which say nothing about what runs.
//
// The supervisor stores digests, so a request must keep its digest from one release to the next.
func Of(req *proto.ExecRequest) uint64 {
	hash := sha256.New()
	w := bufio.NewWriterSize(hash, 512) // A hash never fails, so no write is checked.
	number := func(n int) { _, _ = w.Write(binary.AppendUvarint(w.AvailableBuffer(), uint64(n))) }
	text := func(s string) {
		number(len(s))
		_, _ = w.WriteString(s)
	}

	// The fields that can be large are hashed in place. JSON covers the rest, fields added later included.
	small := *req
	small.ID, small.Encoding, small.Script, small.Argv, small.Env, small.Stdin = "", "", "", nil, nil, ""
	if small.Terminal != nil {
		small.Terminal = &proto.WindowSize{}
	}
	_ = json.NewEncoder(w).Encode(&small)
	text(req.Script)
	number(len(req.Argv))
	for _, arg := range req.Argv {
		text(arg)
	}
	number(len(req.Env))
	for _, name := range slices.Sorted(maps.Keys(req.Env)) {
		text(name)
		text(req.Env[name])
	}
	if req.Encoding == proto.EncodingBase64 && req.Stdin != "" {
		_, _ = io.Copy(w, base64.NewDecoder(base64.StdEncoding, strings.NewReader(req.Stdin))) // Bad base64 is refused elsewhere.
	} else {
		_, _ = w.WriteString(req.Stdin)
	}
	_ = w.Flush()
	return max(binary.BigEndian.Uint64(hash.Sum(nil)), 1)
}
