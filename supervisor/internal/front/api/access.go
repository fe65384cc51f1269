package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"net"
	"net/http"
	"os/user"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

const maxClaimedName = 64

// Tokens are what a caller over TCP may present. Only their digests are kept, and
// comparing those takes the same time whatever a guess's length and content.
type Tokens struct{ full, readOnly [][sha256.Size]byte }

// NewTokens returns the tokens that give full and read-only access.
func NewTokens(full, readOnly []string) (tokens Tokens) {
	for _, token := range full {
		tokens.full = append(tokens.full, sha256.Sum256([]byte(token)))
	}
	for _, token := range readOnly {
		tokens.readOnly = append(tokens.readOnly, sha256.Sum256([]byte(token)))
	}
	return tokens
}

func (t Tokens) match(token string) (full, readOnly bool) {
	digest := sha256.Sum256([]byte(token))
	among := func(digests [][sha256.Size]byte) bool {
		found := 0
		for _, known := range digests {
			found |= subtle.ConstantTimeCompare(known[:], digest[:])
		}
		return found == 1 && token != ""
	}
	return among(t.full), among(t.readOnly)
}

// A peer is what is known of the other end of a connection.
type peer struct {
	// name is a local user or a remote address.
	name string
	// local is true on a unix socket, whose permissions have already decided.
	local bool
}

type peerKey struct{}

func withPeer(ctx context.Context, conn net.Conn) context.Context {
	var p peer
	switch conn := conn.(type) {
	case *net.UnixConn:
		p.name, p.local = localUser(conn), true
	case *net.TCPConn, *tls.Conn:
		p.name, _, _ = net.SplitHostPort(conn.RemoteAddr().String())
	}
	return context.WithValue(ctx, peerKey{}, p)
}

func localUser(conn *net.UnixConn) string {
	name := "a local user"
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if cred, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				uid := strconv.Itoa(int(cred.Uid))
				name = "uid " + uid
				if account, err := user.LookupId(uid); err == nil {
					name = account.Username
				}
			}
		})
	}
	return name
}

// PeerName is the local user or the remote address that sent a request.
func PeerName(r *http.Request) string {
	p, _ := r.Context().Value(peerKey{}).(peer)
	return p.name
}

// Authenticate returns the caller that sent a request with a token, which may be empty on a unix socket.
func (t Tokens) Authenticate(r *http.Request, token string) (calls.Caller, error) {
	p, _ := r.Context().Value(peerKey{}).(peer)
	full, readOnly := t.match(token)
	c := calls.Caller{Name: p.name, ReadOnly: readOnly}
	switch {
	case readOnly:
		c.Name += ", read-only"
	case full || p.local:
	case token == "":
		return c, proto.CodeUnauthorized.Errorf("cannot answer without a token").
			WithHint("set BULKHEAD_TOKEN, or send the header `Authorization: Bearer TOKEN`")
	default:
		return c, proto.CodeUnauthorized.Errorf("cannot accept this token").WithHint("set BULKHEAD_TOKEN to one of the supervisor's tokens")
	}
	// The verified name comes last and in brackets, which the caller's own name for itself may not contain.
	claim := withoutBrackets.Replace(r.Header.Get(proto.HeaderCaller))
	if claim = strings.TrimSpace(claim); claim != "" {
		c.Name = human.Escape(human.Cut(claim, maxClaimedName)) + " (" + c.Name + ")"
	}
	return c, nil
}

var withoutBrackets = strings.NewReplacer("(", "", ")", "")

// bearer returns the request's token. ROCK's SDK sends it under a header of its own.
func bearer(r *http.Request) string {
	for _, header := range []string{"Authorization", "Xrl-Authorization"} {
		if scheme, token, _ := strings.Cut(r.Header.Get(header), " "); strings.EqualFold(scheme, "Bearer") {
			return strings.TrimSpace(token)
		}
	}
	return ""
}
