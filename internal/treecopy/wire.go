package treecopy

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A request is a job as one line of JSON, and then the archive of a restore. A reply is chunks,
// each behind its length as four bytes, then an empty chunk, then a [proto.ErrorReply] whose
// error may be null. So a job that fails midway still names its cause, and a reply that was cut
// is never taken for a whole one.

// Route is where an agent takes jobs. It is for the supervisor, and no part of the public API.
var Route = proto.Route{Name: "copy_tree", Scope: proto.ScopeAgent, Method: "POST", Path: "/internal/copy"}

const (
	bufferSize = 128 << 10
	maxOutcome = 16 << 10
	maxMessage = 2 << 10
)

// Request returns what to send for a job. Only a restore has an archive.
func (j Job) Request(archive io.Reader) io.Reader {
	line, _ := json.Marshal(j) // plain data always encodes
	head := bytes.NewReader(append(line, '\n'))
	if archive == nil {
		return head
	}
	return io.MultiReader(head, archive)
}

// Serve reads one request, does its job and writes the reply. It fails only if it cannot reply.
func (r Runner) Serve(request io.Reader, reply io.Writer) error {
	in, out := bufio.NewReaderSize(request, bufferSize), bufio.NewWriterSize(chunkWriter{reply}, bufferSize)
	var job Job
	line, err := in.ReadSlice('\n')
	if err == nil {
		err = json.Unmarshal(line, &job)
	}
	if err != nil {
		err = proto.CodeInvalidRequest.Errorf("cannot read the job: %w", err)
	} else if err = r.Run(job, in, out); err == nil {
		err = out.Flush()
	}
	outcome, _ := json.Marshal(proto.ErrorReply{Error: proto.ErrorOf(err)}) // plain data always encodes
	_, err = reply.Write(append(make([]byte, 4), outcome...))
	return err
}

type chunkWriter struct{ io.Writer }

func (w chunkWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := binary.Write(w.Writer, binary.BigEndian, uint32(len(p))); err != nil {
		return 0, err
	}
	return w.Writer.Write(p)
}

// Output returns a reader of what a job wrote. It ends with the job's error, or with io.EOF if the job succeeded.
func Output(reply io.Reader) io.Reader { return &output{reply: reply} }

type output struct {
	reply io.Reader
	// left counts the unread bytes of the present chunk.
	left uint32
	end  error
}

func (o *output) Read(p []byte) (int, error) {
	if o.end == nil && o.left == 0 {
		if err := binary.Read(o.reply, binary.BigEndian, &o.left); err != nil {
			o.end = brokeOff(err)
		} else if o.left == 0 {
			o.end = o.outcome()
		}
	}
	if o.end != nil {
		return 0, o.end
	}
	n, err := o.reply.Read(p[:min(int64(len(p)), int64(o.left))])
	if o.left -= uint32(n); err != nil {
		o.end = brokeOff(err)
	}
	return n, nil
}

// outcome takes only bounded text from the reply, since an agent is not trusted.
func (o *output) outcome() error {
	var outcome proto.ErrorReply
	if err := json.NewDecoder(io.LimitReader(o.reply, maxOutcome)).Decode(&outcome); err != nil {
		return brokeOff(err)
	}
	failure := outcome.Error
	if failure == nil {
		return io.EOF
	}
	code := failure.Code
	if code.Status() == proto.CodeInternal.Status() {
		code = proto.CodeBackupFailed
	}
	return code.Errorf("%s", human.Cut(failure.Message, maxMessage)).WithHint("%s", human.Cut(failure.Hint, maxMessage))
}

func brokeOff(err error) error {
	if _, named := errors.AsType[*proto.Error](err); named {
		return err
	}
	return proto.CodeBackupFailed.Errorf("the copy broke off: %s", strings.TrimPrefix(err.Error(), "unexpected ")).WithHint("try again")
}
