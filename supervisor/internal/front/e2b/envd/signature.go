package envd

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// errSignatureExpired has E2B's words, since programs compare them.
var errSignatureExpired = proto.CodeUnauthorized.Errorf("signature is already expired")

// admitTransfer opens the sandbox of a request for /files, by its token or else by the signature in its URL.
func (s *server) admitTransfer(x *exchange) (err error) {
	query, id, token := x.r.URL.Query(), x.r.Header.Get(headerSandbox), x.r.Header.Get(headerToken)
	if token == "" && query.Has("signature") {
		if id, token, err = signer(s.sandboxes.Tokens(), id, x.r.Method, query, time.Now()); err != nil {
			return err
		}
	}
	return s.open(x, id, token, query.Get("username"))
}

// signer returns the sandbox whose token signed a URL. If the request has named a sandbox, it must be that one.
func signer(tokens iter.Seq2[string, string], named, method string, query url.Values, now time.Time) (id, token string, err error) {
	operation, expiration := "read", query.Get("signature_expiration")
	if method == http.MethodPost {
		operation = "write"
	}
	// With a colon in the user's name, the text that was signed could stand for another path or operation.
	deadline, badDeadline := strconv.ParseInt(expiration, 10, 64)
	if !strings.Contains(query.Get("username"), ":") && (expiration == "" || badDeadline == nil) {
		for id, token := range tokens {
			if named != "" && named != id || !signs(query.Get("signature"), query.Get("path"), operation, query.Get("username"), token, expiration) {
				continue
			}
			if expiration != "" && deadline < now.Unix() {
				return "", "", errSignatureExpired
			}
			return id, token, nil
		}
	}
	return "", "", proto.CodeUnauthorized.Errorf("cannot accept the signature: it is for another path, user or operation, or its sandbox is gone")
}

// signs reports whether signature is that of the parts. The last may be empty, and is then left out.
func signs(signature string, parts ...string) bool {
	if last := len(parts) - 1; parts[last] == "" {
		parts = parts[:last]
	}
	digest := sha256.Sum256([]byte(strings.Join(parts, ":")))
	return subtle.ConstantTimeCompare([]byte(signature), []byte("v1_"+base64.RawStdEncoding.EncodeToString(digest[:]))) == 1
}
