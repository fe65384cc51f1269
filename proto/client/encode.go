package client

import (
	"encoding/json"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// encode makes a request's JSON. It refuses text that JSON would change on the way,
// since a command would then run with other arguments or input than it was given.
func encode(body any) ([]byte, error) {
	for _, text := range verbatim(body) {
		if !utf8.ValidString(text) {
			return nil, proto.CodeInvalidRequest.Errorf("cannot send %.80q: it is not UTF-8", text).
				WithHint(`have a shell in the sandbox spell such bytes, as "$(printf '\351')" does, or send input as a stream or in base64`)
		}
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, proto.CodeInvalidRequest.Errorf("cannot encode the request: %w", err)
	}
	return encoded, nil
}

// verbatim lists the texts of a request that reach a process.
func verbatim(body any) []string {
	switch body := body.(type) {
	case proto.ExecRequest:
		return slices.AppendSeq(append([]string{body.Script, body.Cwd, body.Stdin}, body.Argv...), maps.Values(body.Env))
	case proto.SessionRequest:
		return slices.AppendSeq(append([]string{body.Cwd}, body.StartupFiles...), maps.Values(body.Env))
	case proto.Spec:
		return slices.AppendSeq(append([]string{body.HealthCommand}, body.Command...), maps.Values(body.Env))
	case proto.InputRequest:
		return []string{body.Data}
	case proto.Control:
		if body.Start != nil {
			return verbatim(*body.Start)
		}
	}
	return nil
}
