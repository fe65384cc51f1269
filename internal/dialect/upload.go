package dialect

import (
	"archive/tar"
	"archive/zip"
	"context"
	"errors"
	"io"
	"io/fs"
	"mime"
	"mime/multipart"
	"path"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// formMemory is how much of a form is held in memory. The rest goes to a temporary
// file, since a client may send the file before it says where it belongs.
const formMemory = 1 << 20

// A Form is the body of /upload.
type Form struct{ form *multipart.Form }

// ReadForm reads a multipart body. The caller must close the form.
func ReadForm(contentType string, body io.Reader) (*Form, error) {
	_, params, _ := mime.ParseMediaType(contentType)
	form, err := multipart.NewReader(body, params["boundary"]).ReadForm(formMemory)
	if spool, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, raise(classOS, "cannot hold the upload in a temporary file: %v (set TMPDIR to a directory with room)", spool)
	} else if err != nil {
		return nil, Invalid{{Type: "value_error", Location: []string{"body"}, Message: "Input should be a multipart form: " + err.Error()}}
	}
	return &Form{form}, nil
}

// Value returns a text field, or "".
func (f *Form) Value(name string) string {
	if values := f.form.Value[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// Close removes the temporary file.
func (f *Form) Close() error { return f.form.RemoveAll() }

// Upload serves /upload.
func (c Call) Upload(ctx context.Context, form *Form) (*WriteReply, error) {
	var problems Body
	files, target := form.form.File["file"], form.Value("target_path")
	if len(files) == 0 {
		problems.Require("file")
	}
	if target == "" {
		problems.Require("target_path")
	}
	unzip, ok := ParseBool(form.Value("unzip"))
	if !ok && form.Value("unzip") != "" {
		problems.Reject("unzip", "bool_parsing", "Input should be a valid boolean")
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	file, err := files[0].Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if unzip {
		err = c.unzip(ctx, target, file, files[0].Size)
	} else {
		err = c.uploadFile(ctx, target, file)
	}
	if err != nil {
		return nil, pathException(target, err)
	}
	return &WriteReply{Success: true, FileName: path.Base(target)}, nil
}

func (c Call) uploadFile(ctx context.Context, target string, file io.Reader) error {
	if info, err := c.Backend.StatFile(ctx, proto.FileQuery{Path: target, FollowLink: true}); err == nil && info.Type == proto.FileDirectory {
		target = path.Join(target, "temp_file_transfer") // the name that both servers give it
	}
	_, err := c.Backend.WriteFile(ctx, proto.FileQuery{Path: target}, file)
	return err
}

func (c Call) unzip(ctx context.Context, target string, file io.ReaderAt, size int64) error {
	archive, err := zip.NewReader(file, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return raise(classBadZip, "File is not a zip file")
	}
	r, w := io.Pipe()
	converted := make(chan error, 1)
	background.Go(func() {
		err := io.ErrUnexpectedEOF // the error if the conversion panics
		defer func() {
			w.CloseWithError(err)
			converted <- err
		}()
		err = zipToTar(archive, w)
	})
	err = c.Backend.Upload(ctx, proto.FileQuery{Path: target}, r)
	_ = r.Close()
	if bad := <-converted; bad != nil && !errors.Is(bad, io.ErrClosedPipe) {
		return raise(classBadZip, "%v", bad)
	}
	return err
}

func zipToTar(archive *zip.Reader, w io.Writer) error {
	out := tar.NewWriter(w)
	for _, member := range archive.File {
		parts := slices.DeleteFunc(strings.Split(member.Name, "/"), func(part string) bool { return part == "" || part == "." || part == ".." })
		if len(parts) == 0 {
			continue
		}
		if err := copyMember(out, strings.Join(parts, "/"), member); err != nil {
			return err
		}
	}
	return out.Close()
}

func copyMember(out *tar.Writer, name string, member *zip.File) error {
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, ModTime: member.Modified, Size: member.FileInfo().Size()}
	if member.Mode().IsDir() {
		header.Typeflag, header.Mode, header.Size = tar.TypeDir, 0o755, 0
		return out.WriteHeader(header)
	}
	if member.Mode()&0o100 != 0 {
		header.Mode = 0o755
	}
	content, err := member.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	// The tar writer refuses more than the declared size, and the zip reader checks the sum at the end.
	_, err = io.Copy(out, content)
	return err
}
