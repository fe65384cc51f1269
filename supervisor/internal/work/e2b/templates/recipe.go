package templates

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	maxSteps    = 1000
	maxStepText = 200
)

// A StepType is an instruction, as in a Dockerfile.
type StepType string

// The arguments are: a command and perhaps a user; a source, a target and perhaps an owner and a mode;
// names and values in turn; a directory; a user.
const (
	StepRun     StepType = "RUN"
	StepCopy    StepType = "COPY"
	StepEnv     StepType = "ENV"
	StepWorkDir StepType = "WORKDIR"
	StepUser    StepType = "USER"
)

// A Step is one instruction of a recipe.
type Step struct {
	Type StepType
	Args []string
	// FilesHash names the upload of a COPY.
	FilesHash string
}

// arg returns an argument, or nothing if there are fewer.
func (s Step) arg(i int) string {
	if i < len(s.Args) {
		return s.Args[i]
	}
	return ""
}

// String names the step in a log or an error. It leaves out the values of variables.
func (s Step) String() string {
	words := []string{string(s.Type)}
	for i, arg := range s.Args {
		if i == 0 || s.Type == StepCopy && i == 1 || s.Type == StepEnv && i%2 == 0 {
			words = append(words, arg)
		}
	}
	return human.Cut(strings.Join(words, " "), maxStepText)
}

func (s Step) check() error {
	var complete bool
	switch s.Type {
	case StepRun, StepWorkDir, StepUser:
		complete = s.arg(0) != ""
	case StepCopy:
		complete = s.arg(0) != "" && s.arg(1) != "" && s.FilesHash != ""
	case StepEnv:
		complete = len(s.Args) > 0 && len(s.Args)%2 == 0
	default:
		return proto.CodeUnsupported.Errorf("there is no such instruction").WithHint("use RUN, COPY, ENV, WORKDIR or USER")
	}
	if !complete {
		return proto.CodeInvalidRequest.Errorf("it lacks an argument")
	}
	return nil
}

// A Recipe says how to build a template.
type Recipe struct {
	// One of FromImage and FromTemplate is set.
	FromImage, FromTemplate string
	Steps                   []Step
	// Start and Ready are shell text, or empty.
	Start, Ready string
	// Force builds even if the template has a version from the same recipe.
	Force bool
}

func (r Recipe) check() error {
	switch {
	case (r.FromImage == "") == (r.FromTemplate == ""):
		return proto.CodeInvalidRequest.Errorf("cannot build a template without exactly one of fromImage and fromTemplate")
	case len(r.Steps) > maxSteps:
		return proto.CodeTooLarge.Errorf("cannot build a template of more than %d steps", maxSteps)
	}
	for i, step := range r.Steps {
		if err := step.check(); err != nil {
			return fmt.Errorf("cannot take step %d, %s: %w", i+1, step, err)
		}
	}
	return nil
}

// digest is the same for two builds if one can stand for the other.
func (r Recipe) digest(from Template, limits proto.Limits) string {
	r.Force = false
	text, _ := json.Marshal([]any{r, from, limits}) // Plain data always encodes.
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// waitForPort matches the ready commands that the SDKs' helper of that name makes.
var waitForPort = regexp.MustCompile(`^(?:\[ -n "\$\(ss -Htuln sport = :(\d{1,5})\)" \]|ss -tuln \| grep :(\d{1,5}))$`)

// portable replaces a ready command that needs ss, which E2B installs in each image and most images lack.
// In the kernel's tables a socket that listens has the state 0A for TCP, and 07 for UDP.
func portable(ready string) string {
	match := waitForPort.FindStringSubmatch(ready)
	if match == nil {
		return ready
	}
	port, _ := strconv.Atoi(match[1] + match[2]) // One is empty, and the other has only digits.
	return fmt.Sprintf("grep -Eqs ':%04[1]X [0-9A-F:]+ 0A' /proc/net/tcp /proc/net/tcp6 || grep -Eqs ':%04[1]X [0-9A-F:]+ 07' /proc/net/udp /proc/net/udp6 # port %[1]d", port)
}

// copiedRoot returns the part of a COPY's source that comes before any pattern. The client has applied the pattern.
func copiedRoot(source string) string {
	parts := strings.Split(path.Clean("/"+source), "/")
	if i := slices.IndexFunc(parts, func(part string) bool { return strings.ContainsAny(part, "*?[{") }); i >= 0 {
		parts = parts[:i]
	}
	return path.Clean("./" + path.Join(parts...))
}
