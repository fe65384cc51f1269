package render

import (
	"encoding/base64"
	"fmt"
	"io"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// showCapped writes the first bytes of a stream, given in base64, to w. If it was cut, its end follows on stderr.
func (o *Output) showCapped(w io.Writer, stream proto.Stream, head, tail string, total int64) error {
	kept, err := io.Copy(w, decoded(head))
	if err != nil || kept >= total {
		return err
	}
	fmt.Fprintln(o.Stderr)
	o.Notef("%s was cut after %s of %s; it ended with:", stream, human.Size(kept), human.Size(total))
	_, err = io.Copy(o.Stderr, decoded(tail))
	return err
}

func decoded(text string) io.Reader {
	return base64.NewDecoder(base64.StdEncoding, strings.NewReader(text))
}

// ShowNotices says on stderr what the exit status does not.
func (o *Output) ShowNotices(sandbox string, result *proto.Result) {
	if result.Error != nil {
		o.ShowError(result.Error)
		return
	}
	for _, notice := range notices(result) {
		o.Notef("%s", notice)
	}
	if len(result.LimitsHit) > 0 || result.Outcome == proto.OutcomeLost {
		o.ShowHint("`bulkhead diagnose " + sandbox + "` says more")
	}
}

// notices are the sentences of a result. Its message names the limits that were hit.
func notices(result *proto.Result) []string {
	var lines []string
	if result.Session != nil && !strings.Contains(result.Message, result.Session.Notice) {
		lines = append(lines, result.Session.Notice)
	}
	// Like a shell, say nothing of SIGINT and SIGPIPE: the user or a closed pipe caused them.
	asked := result.Outcome == proto.OutcomeSignaled && result.Signal != nil && (*result.Signal == "SIGINT" || *result.Signal == "SIGPIPE")
	if result.Message != "" && (!asked || len(result.LimitsHit) > 0) {
		lines = append(lines, result.Message)
	}
	return lines
}

func (o *Output) ShowGap(gap proto.Gap) {
	o.Notef("%d bytes of %s, from offset %d, are no longer kept", gap.Bytes, gap.Stream, gap.Offset)
}

// outcomeText says in a few words how a command ended.
func outcomeText(result *proto.Result) styled {
	switch {
	case result.Outcome == proto.OutcomeExited && result.ExitStatus() == 0:
		return green.of("exited 0")
	case result.Outcome == proto.OutcomeExited:
		return red.of(fmt.Sprintf("exited %d", result.ExitStatus()))
	case result.Outcome == proto.OutcomeSignaled && result.Signal != nil:
		return red.of("signaled " + *result.Signal)
	}
	return red.of(string(result.Outcome))
}

// commandState is a command's state, or how it ended.
func commandState(command *proto.Command) styled {
	if command.Result != nil {
		return outcomeText(command.Result)
	}
	return plain.of(string(command.State))
}

func (o *Output) ShowOutput(sandbox string, result *proto.Result) error {
	if err := o.showCapped(o.Stdout, proto.Stdout, result.Stdout, result.StdoutTail, result.StdoutBytes); err != nil {
		return err
	}
	if err := o.showCapped(o.Stderr, proto.Stderr, result.Stderr, result.StderrTail, result.StderrBytes); err != nil {
		return err
	}
	o.ShowNotices(sandbox, result)
	return nil
}
