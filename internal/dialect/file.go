package dialect

import (
	"context"
	"io"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// MaxReadFile bounds /read_file, whose file must be whole in memory to be checked before the reply starts.
const MaxReadFile = 16 << 20

// A ReadReply answers /read_file.
type ReadReply struct {
	Content Text `json:"content"`
}

// A WriteReply answers /write_file and /upload.
type WriteReply struct {
	Success  bool   `json:"success"`
	Message  string `json:"message"`
	FileName string `json:"file_name,omitempty"`
}

// ReadFile serves /read_file.
func (c Call) ReadFile(ctx context.Context, body *Body) (*ReadReply, error) {
	body.Require("path")
	path, codec, onError := body.String("path", ""), body.String("encoding", "utf-8"), body.String("errors", "strict")
	if err := body.Err(); err != nil {
		return nil, err
	}
	file, err := c.Backend.ReadFile(ctx, proto.FileQuery{Path: path})
	if err != nil {
		return nil, pathException(path, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxReadFile+1))
	if err != nil {
		return nil, pathException(path, err)
	}
	if len(data) > MaxReadFile {
		return nil, FileTooLarge(path, MaxReadFile)
	}
	content, err := newText(data, codec, onError)
	if err != nil {
		return nil, err
	}
	return &ReadReply{Content: content}, nil
}

// FileTooLarge is the failure of /read_file on a file of more than most bytes.
func FileTooLarge(path string, most int64) error {
	return raise(classOS, "[Errno 27] File too large: %s (read_file takes up to %s: read it in parts with a command)", repr(path), human.Size(most))
}

// WriteFile serves /write_file.
func (c Call) WriteFile(ctx context.Context, body *Body) (*WriteReply, error) {
	body.Require("path", "content")
	path, content := body.String("path", ""), body.String("content", "")
	if err := body.Err(); err != nil {
		return nil, err
	}
	if _, err := c.Backend.WriteFile(ctx, proto.FileQuery{Path: path}, strings.NewReader(content)); err != nil {
		return nil, pathException(path, err)
	}
	return &WriteReply{Success: true}, nil
}
