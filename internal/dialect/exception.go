package dialect

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Class is a Python exception that a client raises. A name with no module is in the client's own exceptions module.
type Class string

const (
	classSessionExists  Class = "SessionExistsError"
	classSessionUnknown Class = "SessionDoesNotExistError"
	classSyntax         Class = "BashIncorrectSyntaxError"
	classNonZero        Class = "NonZeroExitCodeError"
	classTimeout        Class = "CommandTimeoutError"
	classNoExitCode     Class = "NoExitCodeError"
	classShellTimeout   Class = "pexpect.exceptions.TIMEOUT"
	classRuntime        Class = "builtins.RuntimeError"
	classValue          Class = "builtins.ValueError"
	classIndex          Class = "builtins.IndexError"
	classLookup         Class = "builtins.LookupError"
	classDecode         Class = "builtins.UnicodeDecodeError"
	classNoModule       Class = "builtins.ModuleNotFoundError"
	classOS             Class = "builtins.OSError"
	classBadZip         Class = "zipfile.BadZipFile"
)

// An Exception is a failure as the clients know it.
type Exception struct {
	Class   Class
	Message string
	Extra   ExtraInfo
}

// ExtraInfo is attached to the exception that the client raises.
type ExtraInfo struct {
	BashStdout *string `json:"bash_stdout,omitempty"`
	BashStderr *string `json:"bash_stderr,omitempty"`
	// Output is what a command had printed when its time ran out.
	Output string     `json:"output,omitempty"`
	Code   proto.Code `json:"code,omitempty"`
	Report
}

func (e *Exception) Error() string { return e.Message }

func raise(class Class, format string, args ...any) *Exception {
	return &Exception{Class: class, Message: fmt.Sprintf(format, args...)}
}

// ErrNoGem is how a rocklet without Python's gem package answers under /env.
var ErrNoGem error = raise(classNoModule, "No module named 'gem'")

// ExceptionOf gives any failure the form of an exception.
func ExceptionOf(err error) *Exception {
	if known, ok := errors.AsType[*Exception](err); ok {
		return known
	}
	native := proto.ErrorOf(err)
	e := &Exception{Class: classRuntime, Message: native.Message, Extra: ExtraInfo{Code: native.Code}}
	if native.Code == proto.CodeInvalidRequest {
		e.Class = classValue
	}
	if native.Hint != "" {
		e.Message += " (" + native.Hint + ")"
	}
	return e
}

var osErrors = map[proto.Code]struct {
	class Class
	text  string
}{
	proto.CodeFileNotFound:     {"builtins.FileNotFoundError", "[Errno 2] No such file or directory"},
	proto.CodeProgramNotFound:  {"builtins.FileNotFoundError", "[Errno 2] No such file or directory"},
	proto.CodeCwdNotFound:      {"builtins.FileNotFoundError", "[Errno 2] No such file or directory"},
	proto.CodePermissionDenied: {"builtins.PermissionError", "[Errno 13] Permission denied"},
	proto.CodeNotExecutable:    {"builtins.PermissionError", "[Errno 13] Permission denied"},
	proto.CodeNotDirectory:     {"builtins.NotADirectoryError", "[Errno 20] Not a directory"},
	proto.CodeIsDirectory:      {"builtins.IsADirectoryError", "[Errno 21] Is a directory"},
	proto.CodeDiskFull:         {classOS, "[Errno 28] No space left on device"},
	proto.CodeReadOnly:         {classOS, "[Errno 30] Read-only file system"},
}

// pathException turns a failure on path into Python's OSError for it, if there is one.
func pathException(path string, err error) error {
	code := proto.ErrorOf(err).Code
	known, ok := osErrors[code]
	if !ok {
		return err
	}
	return &Exception{Class: known.class, Message: known.text + ": " + repr(path), Extra: ExtraInfo{Code: code}}
}

// An Envelope is the body of a reply with status 511. It has both servers' keys,
// and each client reads its own.
type Envelope struct {
	Rocklet Transfer `json:"rockletexception"`
	SWEReX  Transfer `json:"swerexception"`
}

// A Transfer is an exception on the wire.
type Transfer struct {
	Message   string    `json:"message"`
	ClassPath string    `json:"class_path"`
	Traceback string    `json:"traceback"`
	ExtraInfo ExtraInfo `json:"extra_info"`
}

// Envelope returns e's wire form.
func (e *Exception) Envelope() Envelope {
	transfer := func(ownModule string) Transfer {
		path := string(e.Class)
		if !strings.Contains(path, ".") {
			path = ownModule + "." + path
		}
		return Transfer{Message: e.Message, ClassPath: path, ExtraInfo: e.Extra}
	}
	return Envelope{Rocklet: transfer("rock.rocklet.exceptions"), SWEReX: transfer("swerex.exceptions")}
}

// repr quotes text as Python does, since callers search messages for it.
func repr(text string) string {
	quote := '\''
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = '"'
	}
	var out strings.Builder
	out.WriteRune(quote)
	for _, r := range text {
		switch {
		case r == quote || r == '\\':
			out.WriteString(`\` + string(r))
		case strconv.IsPrint(r):
			out.WriteRune(r)
		case r < 0x100 && !strings.ContainsRune("\t\n\r", r):
			fmt.Fprintf(&out, `\x%02x`, r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	out.WriteRune(quote)
	return out.String()
}
