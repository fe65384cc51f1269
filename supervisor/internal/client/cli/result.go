package cli

import (
	"encoding/base64"
	"fmt"
	"io"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// showResult prints a result that carries its output, and returns its status as an [exitStatus].
func (a *app) showResult(box *client.Sandbox, result *proto.Result) error {
	err := a.print(result, func() error {
		if err := a.showCapped(a.stdout, proto.Stdout, result.Stdout, result.StdoutTail, result.StdoutBytes); err != nil {
			return err
		}
		if err := a.showCapped(a.stderr, proto.Stderr, result.Stderr, result.StderrTail, result.StderrBytes); err != nil {
			return err
		}
		a.report(box, result)
		return nil
	})
	if err != nil {
		return streamError{err}.explained()
	}
	return exitStatus(result.ExitStatus())
}

// showCapped writes the first bytes of a stream, given in base64, to w. If it was cut, its end follows on stderr.
func (a *app) showCapped(w io.Writer, stream proto.Stream, head, tail string, total int64) error {
	kept, err := io.Copy(w, decoded(head))
	if err != nil || kept >= total {
		return err
	}
	fmt.Fprintln(a.stderr)
	a.notef("%s was cut after %s of %s; it ended with:", stream, human.Size(kept), human.Size(total))
	_, err = io.Copy(a.stderr, decoded(tail))
	return err
}

func decoded(text string) io.Reader {
	return base64.NewDecoder(base64.StdEncoding, strings.NewReader(text))
}

// report says on stderr what the exit status does not.
func (a *app) report(box *client.Sandbox, result *proto.Result) {
	if result.Error != nil {
		a.explain(result.Error)
		return
	}
	for _, notice := range notices(result) {
		a.notef("%s", notice)
	}
	if len(result.LimitsHit) > 0 || result.Outcome == proto.OutcomeLost {
		a.hint("`bulkhead diagnose " + box.Name() + "` says more")
	}
}

// notices are the sentences of a result. Its message names the limits that were hit.
func notices(result *proto.Result) []string {
	var lines []string
	if result.Session != nil && !strings.Contains(result.Message, result.Session.Notice) {
		lines = append(lines, result.Session.Notice)
	}
	// A shell is silent about these two as well: the user or a reader asked for them.
	asked := result.Outcome == proto.OutcomeSignaled && result.Signal != nil && (*result.Signal == "SIGINT" || *result.Signal == "SIGPIPE")
	if result.Message != "" && (!asked || len(result.LimitsHit) > 0) {
		lines = append(lines, result.Message)
	}
	return lines
}

func (a *app) reportGap(gap proto.Gap) {
	a.notef("%d bytes of %s, from offset %d, are no longer kept", gap.Bytes, gap.Stream, gap.Offset)
}

// ending says in a few words how a command ended.
func ending(result *proto.Result) styled {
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

// standing is a command's state, or how it ended.
func standing(command *proto.Command) styled {
	if command.Result != nil {
		return ending(command.Result)
	}
	return plain.of(string(command.State))
}
