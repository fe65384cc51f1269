// Package ident makes and checks the ids and names that appear in paths and logs.
package ident

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const maxLength = 128

// New returns a fresh id such as "cmd-5f0c9a1e77b3d204". It is no secret.
func New(prefix string) string {
	return prefix + "-" + hex.EncodeToString(binary.BigEndian.AppendUint64(nil, rand.Uint64()))
}

// Check refuses an id that a caller chose if it could not stand in a path or a log line.
func Check(what, id string) error {
	if id == "" || len(id) > maxLength || id[0] == '.' || id[0] == '-' || strings.ContainsFunc(id, unsafe) {
		return proto.CodeInvalidRequest.Errorf("cannot use %.140q as %s", id, what).
			WithHint("use 1 to %d letters, digits and the marks . _ - :, and start with neither . nor -", maxLength)
	}
	return nil
}

func unsafe(r rune) bool {
	letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
	return !letter && (r < '0' || r > '9') && !strings.ContainsRune("._-:", r)
}
