package command

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	maxTag = 256
	// maxInvocation keeps a listed command within what a supervisor takes for one item.
	maxInvocation = 32 << 10
)

func invalid(format string, args ...any) *proto.Error {
	return proto.CodeInvalidRequest.Errorf(format, args...)
}

// allowedOutputCap is accepted in any sandbox, as release 0.1.0 did from 32 MiB of memory up. The budget still bounds what is kept.
const allowedOutputCap = 4 << 20

// check refuses a request that cannot mean anything.
func check(req *proto.ExecRequest, maxOutput int64) error {
	hasNUL := func(text string) bool { return strings.Contains(text, "\x00") }
	switch {
	case len(req.Argv) > 0 && req.Script != "":
		return invalid("cannot run a command that has both argv and script").WithHint("give one of them")
	case len(req.Argv) > 0 && req.Session != "":
		return invalid("cannot run argv in a session, which takes shell text").WithHint("give script instead")
	case len(req.Argv) == 0 && req.Script == "" && req.Session == "", len(req.Argv) > 0 && req.Argv[0] == "":
		return invalid("cannot run an empty command").WithHint(`give argv, such as ["echo", "hi"], or script`)
	case slices.ContainsFunc(req.Argv, hasNUL) || hasNUL(req.Script) || hasNUL(req.Cwd):
		return invalid("cannot run a command with a NUL byte in its text or directory").WithHint("pass binary data on stdin")
	case req.Timeout < 0 || req.MaxOutput < 0:
		return invalid("cannot run a command with a negative timeout or output cap").WithHint("leave it out for the default")
	case req.MaxOutput > maxOutput:
		return proto.CodeTooLarge.Errorf("cannot keep %s of output: this sandbox's memory allows %s for one command", human.Size(req.MaxOutput), human.Size(maxOutput)).
			WithHint("stream the output, which has no cap, or write it to a file")
	case req.Login && req.Session != "":
		return invalid("cannot use login in a session, whose shell has its own directory and variables").WithHint("leave one of them out")
	case len(req.Tag) > maxTag:
		return invalid("cannot use a tag of more than %d bytes", maxTag).WithHint("choose a shorter one")
	case req.ID == proto.MainCommandID:
		return invalid("cannot use %q as a command id: it is kept for the main command", req.ID).WithHint("choose another")
	}
	if err := CheckEnv(req.Env); err != nil {
		return err
	}
	for what, id := range map[string]string{"a command id": req.ID, "a session name": req.Session} {
		if id != "" {
			if err := ident.Check(what, id); err != nil {
				return err
			}
		}
	}
	return CheckEncoding(req.Encoding)
}

// CheckEnv refuses variables that an environment cannot hold. It never quotes a value.
func CheckEnv(env map[string]string) error {
	for name, value := range env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			name, _, _ = strings.Cut(name, "=")
			return invalid("cannot set the variable %.100q: a name is not empty and has no =, and neither name nor value has a NUL byte", name).
				WithHint("give the name and the value apart")
		}
	}
	return nil
}

// CheckEncoding refuses an encoding that does not exist.
func CheckEncoding(encoding proto.Encoding) error {
	if encoding != "" && encoding != proto.EncodingText && encoding != proto.EncodingBase64 {
		return invalid("cannot use the encoding %.40q", encoding).WithHint("use text or base64")
	}
	return nil
}

func decode(data string, encoding proto.Encoding) ([]byte, error) {
	if encoding != proto.EncodingBase64 {
		return []byte(data), CheckEncoding(encoding)
	}
	decoded, err := base64.StdEncoding.DecodeString(data)
	if err != nil {
		return nil, invalid("cannot read the input as base64: %w", err).WithHint("use the standard alphabet, with padding")
	}
	return decoded, nil
}

// memoryCost is about the memory that a request holds while its command runs.
func memoryCost(req *proto.ExecRequest) int64 {
	size := len(req.Script) + len(req.Stdin)
	for _, arg := range req.Argv {
		size += 16 + len(arg)
	}
	for name, value := range req.Env {
		size += 64 + len(name) + len(value)
	}
	return int64(size)
}

// ParseSignal reads a name such as TERM, sigint or SIGRTMIN+3, or a number.
func ParseSignal(text string) (unix.Signal, error) {
	const firstRealTime, last = 34, 64
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(text)), "SIG")
	if signal := unix.SignalNum("SIG" + name); signal != 0 {
		return signal, nil
	}
	base := 0
	if offset, found := strings.CutPrefix(name, "RTMIN"); found {
		base, name = firstRealTime, "0"+strings.TrimPrefix(offset, "+")
	}
	if n, err := strconv.Atoi(name); err == nil && base+n > 0 && n <= last-base {
		return unix.Signal(base + n), nil
	}
	return 0, invalid("cannot read %.40q as a signal", text).WithHint("give a name such as TERM or SIGINT, or a number from 1 to %d", last)
}

func signalName(signal unix.Signal) string {
	if name := unix.SignalName(signal); name != "" {
		return name
	}
	return "SIG" + strconv.Itoa(int(signal))
}
