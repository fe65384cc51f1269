package history

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/internal/secret"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// outputFields matches a command's output within a recorded JSON reply, which may end anywhere.
// Output there is escaped or in base64, and cut at any offset, so all of it is masked. The
// row of the command itself has the same output, with only the secrets masked.
var outputFields = regexp.MustCompile(`"(stdout|stderr|stdout_tail|stderr_tail|output|match|startup_output)":"(?:[^"\\]|\\.)+"?`)

// masked returns call as it may be shown.
func (h *History) masked(sandboxID string, env map[string]string, call proto.Call) (proto.Call, error) {
	secrets, err := h.Secrets(sandboxID, env)
	if err != nil {
		return proto.Call{}, err
	}
	var fields map[string]json.RawMessage
	var own map[string]string
	if bytes.Contains(call.Request, []byte(`"env"`)) && json.Unmarshal(call.Request, &fields) == nil && json.Unmarshal(fields["env"], &own) == nil {
		fields["env"], _ = json.Marshal(secret.MaskEnv(own)) // Both were just decoded.
		call.Request, _ = json.Marshal(fields)
		secrets = secrets.WithEnv(own)
	}
	if secrets.Empty() {
		return call, nil
	}
	if call.Kind == proto.CallExec {
		maskCommand(secrets, &call)
	}
	call.Response = secrets.MaskShortened(outputFields.ReplaceAllString(call.Response, `"$1":"`+proto.Masked+`"`))
	call.Result, call.Error = MaskResult(secrets, call.Result), maskError(secrets, call.Error)
	if upload := call.Upload; upload != nil && secrets.Mask(string(upload.Data)) != string(upload.Data) {
		call.Upload, call.Masked = withoutData(upload), true
	}
	return call, nil
}

// maskCommand masks the text of the command that call started.
func maskCommand(secrets secret.Set, call *proto.Call) {
	call.Summary = secrets.MaskShortened(call.Summary)
	req := RequestOf(call)
	script, argv := req.Script, slices.Clone(req.Argv)
	req.Script = secrets.Mask(script)
	for i := range argv {
		req.Argv[i] = secrets.Mask(argv[i])
	}
	if call.Masked = req.Script != script || !slices.Equal(req.Argv, argv); call.Masked {
		call.Request, _ = json.Marshal(req)
	}
}

// MaskResult returns a copy of r, which may be nil, with secrets masked in its output and messages.
func MaskResult(secrets secret.Set, r *proto.Result) *proto.Result {
	if r == nil || secrets.Empty() {
		return r
	}
	stdout, stderr := OutputsOf(r)
	for _, o := range []*Output{&stdout, &stderr} {
		head, tail := secrets.MaskOutput(string(o.Head), string(o.Tail), r.Truncated && int64(len(o.Head)) < o.Total)
		o.Head, o.Tail = []byte(head), []byte(tail)
	}
	r = WithOutputs(r, stdout, stderr, r.Encoding)
	r.Message, r.Error = secrets.MaskShortened(r.Message), maskError(secrets, r.Error)
	return r
}

func maskError(secrets secret.Set, err *proto.Error) *proto.Error {
	if err == nil {
		return nil
	}
	masked := *err
	masked.Message = secrets.MaskShortened(err.Message)
	return &masked
}

// A LogMask masks secrets in the records of one agent, which it must be given in order.
type LogMask struct{ stdout, stderr secret.Lines }

// Apply masks record in place.
func (m *LogMask) Apply(secrets secret.Set, record *proto.LogRecord) {
	switch {
	case record.Stream == proto.Stdout:
		record.Message = m.stdout.Mask(secrets, record.Message)
	case record.Stream != "":
		record.Message = m.stderr.Mask(secrets, record.Message)
	case record.Result != nil && record.Result.Message != "" || record.Pressure != nil:
		record.Message = secrets.MaskShortened(record.Message)
	}
	record.Command, record.Result = secrets.MaskShortened(record.Command), MaskResult(secrets, record.Result)
	if p := record.Pressure; p != nil {
		p.Message = secrets.MaskShortened(p.Message)
		MaskProcesses(secrets, p.Top)
		for i := range p.Holders {
			p.Holders[i].Command = secrets.MaskShortened(p.Holders[i].Command)
		}
	}
}

// MaskProcesses masks the arguments of processes in place.
func MaskProcesses(secrets secret.Set, processes []proto.Process) {
	for i := range processes {
		p := &processes[i]
		p.Args, p.Command = secrets.MaskShortened(p.Args), secrets.MaskShortened(p.Command)
	}
}
