package envd

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	copyBuffer = 128 << 10
	// maxParts bounds the reply to an upload, which is held until all of its files are written.
	maxParts = 10_000

	metadataHeader = "X-Metadata-"
	// A file's metadata has to fit where ext4 keeps attributes, and each key in an attribute's name.
	maxMetadata    = 4 << 10
	maxMetadataKey = 255 - len(metadataPrefix)
)

type writtenFile struct {
	Name     string            `json:"name"`
	Path     string            `json:"path"`
	Type     string            `json:"type"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

func download(x *exchange) error {
	q := x.fileQuery(x.r.URL.Query().Get("path"))
	q.Details = false
	content, err := x.box.ReadFile(x.ctx, q)
	if err != nil {
		return err
	}
	defer content.Close()
	buffered := bufio.NewReaderSize(content, copyBuffer)
	first, err := buffered.Peek(1)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	header := x.w.Header()
	header.Set("Content-Type", cmp.Or(mime.TypeByExtension(path.Ext(q.Path)), proto.MediaBytes))
	header.Set("Content-Disposition", mime.FormatMediaType("inline", map[string]string{"filename": path.Base(q.Path)}))
	// A browser may open a signed URL, and a sandbox's page must not run with the supervisor's origin.
	header.Set("Content-Security-Policy", "sandbox")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Vary", "Accept-Encoding")
	x.begun = true
	// HTTP clients offer gzip among others unasked, and it slows a local copy. The SDKs' gzip option offers it alone.
	if x.r.Header.Get("Accept-Encoding") != "gzip" || len(first) == 0 {
		// Hiding ReadFrom keeps net/http from copying in smaller pieces.
		_, err = buffered.WriteTo(struct{ io.Writer }{x.w})
		return err
	}
	header.Set("Content-Encoding", "gzip")
	compressed, _ := gzip.NewWriterLevel(x.w, gzip.BestSpeed) // The level is valid.
	if _, err := buffered.WriteTo(compressed); err != nil {
		return err
	}
	return compressed.Close()
}

// upload writes the request's body as one file, or each of its parts as one. None is held in memory.
func upload(x *exchange) error {
	metadata, err := metadataIn(x.r.Header)
	if err != nil {
		return err
	}
	body, err := decompressed(x.r)
	if err != nil {
		return err
	}
	name := x.r.URL.Query().Get("path")
	var written []writtenFile
	write := func(name string, content io.Reader) error {
		file, err := x.writeFile(name, content, metadata)
		written = append(written, file)
		return err
	}
	if media, parameters, _ := mime.ParseMediaType(x.r.Header.Get("Content-Type")); media == "multipart/form-data" {
		err = eachFile(multipart.NewReader(body, parameters["boundary"]), func(filename string, content io.Reader) error {
			return write(cmp.Or(name, filename), content)
		})
	} else {
		err = write(name, body)
	}
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, written)
}

func decompressed(r *http.Request) (io.Reader, error) {
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return r.Body, nil
	case "gzip":
		body, err := gzip.NewReader(r.Body)
		if err != nil {
			return nil, proto.CodeInvalidRequest.Errorf("cannot read the upload as gzip: %w", err)
		}
		return body, nil
	default:
		return nil, proto.CodeInvalidRequest.Errorf("cannot read an upload in the encoding %.40q", encoding).WithHint("use gzip, or none")
	}
}

// eachFile visits the parts of a form that are named "file". There must be one.
func eachFile(form *multipart.Reader, visit func(filename string, content io.Reader) error) error {
	for count := 0; ; {
		part, err := form.NextRawPart()
		switch {
		case err == io.EOF && count > 0: // A form that was cut short gives a wrapped io.EOF.
			return nil
		case err == io.EOF:
			return proto.CodeInvalidRequest.Errorf(`cannot write a file: the form has no part named "file"`)
		case err != nil:
			return proto.CodeInvalidRequest.Errorf("cannot read the upload as a form: %.300s", err.Error())
		case part.FormName() != "file":
			continue
		case count == maxParts:
			return proto.CodeTooLarge.Errorf("cannot write more than %d files in one request; the first %[1]d are written", maxParts).WithHint("send the rest in another")
		}
		count++
		// The name is a whole path, of which Part.FileName would keep the last element.
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if err := visit(disposition["filename"], part); err != nil {
			return err
		}
	}
}

// writeFile writes a file, and replaces its metadata.
func (x *exchange) writeFile(name string, content io.Reader, metadata map[string]string) (writtenFile, error) {
	const maxPath = 4096
	if name == "" || len(name) > maxPath {
		return writtenFile{}, proto.CodeInvalidRequest.Errorf("cannot write a file whose path is empty, or longer than %d bytes", maxPath).
			WithHint("give the path in the URL, or as the part's file name")
	}
	q := x.fileQuery(name)
	info, err := x.box.WriteFile(x.ctx, q, content)
	if err != nil {
		return writtenFile{}, err
	}
	if old := metadataOf(info); !maps.Equal(old, metadata) {
		change := proto.AttributesRequest{Set: map[string]string{}}
		for key := range old {
			change.Remove = append(change.Remove, metadataPrefix+key)
		}
		for key, value := range metadata {
			change.Set[metadataPrefix+key] = value
		}
		_, err = x.box.SetAttributes(x.ctx, q, change)
	}
	return writtenFile{Name: info.Name, Path: info.Path, Type: "file", Metadata: metadata}, err
}

// metadataIn gives keys in lower case, since a header's name has no case.
func metadataIn(header http.Header) (map[string]string, error) {
	metadata, size := map[string]string{}, 0
	for name, values := range header {
		key, found := strings.CutPrefix(name, metadataHeader)
		if !found {
			continue
		}
		if size += len(metadataPrefix) + len(key) + len(values[0]); key == "" || len(key) > maxMetadataKey || size > maxMetadata {
			return nil, proto.CodeInvalidRequest.Errorf("cannot keep the metadata: a key has 1 to %d bytes, and all of it at most %s", maxMetadataKey, human.Size(maxMetadata))
		}
		metadata[strings.ToLower(key)] = values[0]
	}
	return metadata, nil
}
