package config

import (
	"crypto/tls"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const makeToken = "set BULKHEAD_TOKEN or token_file; `openssl rand -hex 32` makes a token"

// Access says who may call over TCP, and how.
type Access struct {
	TokenFile, ReadOnlyTokenFile string
	TLSCert, TLSKey              string

	// Load reads the rest from those files and the environment.
	Tokens, ReadOnlyTokens []string
	// TLS is nil for plain TCP.
	TLS *tls.Config
}

func (a *Access) load(listen []Address, env Environment) (err error) {
	if a.Tokens, err = readTokens(env.Getenv("BULKHEAD_TOKEN"), a.TokenFile); err != nil {
		return err
	}
	if a.ReadOnlyTokens, err = readTokens(env.Getenv("BULKHEAD_READ_ONLY_TOKEN"), a.ReadOnlyTokenFile); err != nil {
		return err
	}
	if slices.ContainsFunc(a.Tokens, func(token string) bool { return slices.Contains(a.ReadOnlyTokens, token) }) {
		return proto.CodeInvalidRequest.Errorf("cannot use one token as both full and read-only").WithHint("make a second token")
	}
	for _, address := range listen {
		if address.Network == "tcp" && len(a.Tokens)+len(a.ReadOnlyTokens) == 0 {
			return proto.CodeInvalidRequest.Errorf("cannot listen on %s without a token", address).WithHint(makeToken)
		}
	}
	if a.TLSCert == "" && a.TLSKey == "" {
		return nil
	}
	if a.TLSCert == "" || a.TLSKey == "" {
		return proto.CodeInvalidRequest.Errorf("cannot turn TLS on with only one of tls_cert and tls_key").WithHint("set both")
	}
	certificate, err := tls.LoadX509KeyPair(a.TLSCert, a.TLSKey)
	if err != nil {
		return proto.CodeInvalidRequest.Errorf("cannot use the certificate %s with the key %s: %w", a.TLSCert, a.TLSKey, err).
			WithHint("give PEM files that belong together, and that this user may read")
	}
	a.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	return nil
}

// readTokens returns the token of a variable and those in a file, where # starts a line of comment.
func readTokens(variable, file string) (tokens []string, err error) {
	if token := strings.TrimSpace(variable); token != "" {
		tokens = append(tokens, token)
	}
	if file == "" {
		return tokens, nil
	}
	text, err := readText(file)
	if err != nil {
		return nil, proto.CodeInvalidRequest.Errorf("cannot read the tokens: %w", err).WithHint("name a file that this user may read")
	}
	before := len(tokens)
	for i, line := range strings.Split(string(text), "\n") {
		switch token := strings.TrimSpace(line); {
		case token == "" || token[0] == '#':
		case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
			return nil, proto.CodeInvalidRequest.Errorf("%s:%d: a token must be one word of ASCII", file, i+1).WithHint("put comments on lines of their own")
		default:
			tokens = append(tokens, token)
		}
	}
	if len(tokens) == before {
		return nil, proto.CodeInvalidRequest.Errorf("cannot find a token in %s", file).WithHint("write one there: `openssl rand -hex 32` makes a token")
	}
	return tokens, nil
}
