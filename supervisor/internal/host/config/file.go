package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const maxFile = 1 << 20

// readText reads a small file as UTF-8, or as UTF-16 if it starts with that byte order mark.
func readText(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxFile+1))
	if len(text) > maxFile {
		return nil, fmt.Errorf("%s is larger than 1 MiB", name)
	}
	return text, err
}

// A document walks a TOML file's syntax, which unlike its decoded form knows the line of each key.
type document struct {
	name     string
	parser   unstable.Parser
	settings []setting
	at       pathBase
}

func applyFile(settings []setting, name string, text []byte, env Environment) error {
	// Decoding finds what the parser leaves alone, such as a key that is set twice.
	if err := toml.Unmarshal(text, new(map[string]any)); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			name = fmt.Sprintf("%s:%d", name, line)
		}
		return proto.CodeInvalidRequest.Errorf("%s: %s", name, strings.TrimPrefix(err.Error(), "toml: ")).
			WithHint(`write each setting once, like key = "value", with plain spaces, and straight quotes around all but a bare number`)
	}
	d := &document{name: name, settings: settings, at: pathBase{dir: filepath.Dir(name), home: env.Getenv("HOME")}}
	d.parser.Reset(text)
	for table := ""; d.parser.NextExpression(); {
		var err error
		if node := d.parser.Expression(); node.Kind == unstable.KeyValue {
			err = d.assign(table, node)
		} else {
			table, err = d.table(node)
		}
		if err != nil {
			return err
		}
	}
	return d.parser.Error()
}

// key returns a node's dotted key, and its file and line.
func (d *document) key(node *unstable.Node) (key, where string) {
	var parts []string
	for it := node.Key(); it.Next(); {
		parts = append(parts, string(it.Node().Data))
		where = fmt.Sprintf("%s:%d", d.name, d.parser.Shape(it.Node().Raw).Start.Line)
	}
	return strings.Join(parts, "."), where
}

func (d *document) table(node *unstable.Node) (prefix string, err error) {
	key, where := d.key(node)
	var tables []string
	for _, s := range d.settings {
		if table, _, nested := strings.Cut(s.key, "."); nested {
			tables = append(tables, table)
		}
	}
	if node.Kind != unstable.Table || !slices.Contains(tables, key) {
		return "", proto.CodeInvalidRequest.Errorf("%s: unknown table %q", where, key).
			WithHint("the tables are [%s]", strings.Join(slices.Compact(tables), "], ["))
	}
	return key + ".", nil
}

func (d *document) assign(prefix string, node *unstable.Node) error {
	key, where := d.key(node)
	key, value := prefix+key, node.Value()
	i := slices.IndexFunc(d.settings, func(s setting) bool { return s.key == key })
	if i < 0 && value.Kind == unstable.InlineTable {
		for it := value.Children(); it.Next(); {
			if err := d.assign(key+".", it.Node()); err != nil {
				return err
			}
		}
		return nil
	}
	if i < 0 {
		return proto.CodeInvalidRequest.Errorf("%s: unknown key %q", where, key).WithHint("%s", d.suggest(key))
	}
	nodes := []*unstable.Node{value}
	if value.Kind == unstable.Array {
		nodes = nil
		for it := value.Children(); it.Next(); {
			nodes = append(nodes, it.Node())
		}
	}
	var values []string
	for _, node := range nodes {
		switch node.Kind {
		case unstable.String:
			// A path with a letter replaced would be another directory, with an empty store.
			if bytes.ContainsRune(node.Data, utf8.RuneError) {
				return proto.CodeInvalidRequest.Errorf("%s: bad value for %s: it is not UTF-8", where, key).WithHint("save the file as UTF-8")
			}
			values = append(values, string(node.Data))
		case unstable.Integer, unstable.Float, unstable.Bool:
			values = append(values, strings.ReplaceAll(string(node.Data), "_", ""))
		default:
			return proto.CodeInvalidRequest.Errorf("%s: bad value for %s: want text in quotes, or a number", where, key)
		}
	}
	return d.settings[i].apply(where, d.at, values)
}

// suggest names the setting that key was meant to be, or else those that could stand there.
func (d *document) suggest(key string) string {
	table, name := split(key)
	name = strings.ToLower(strings.ReplaceAll(name, "-", "_"))
	var siblings []string
	elsewhere := ""
	for _, s := range d.settings {
		switch itsTable, itsName := split(s.key); {
		case itsTable == table && itsName == name:
			return "write it as " + name
		case itsTable == table:
			siblings = append(siblings, itsName)
		case itsName != name || elsewhere != "":
		case itsTable == "":
			elsewhere = name + " belongs above the first [table]"
		default:
			elsewhere = fmt.Sprintf("%s belongs under [%s]", name, itsTable)
		}
	}
	switch {
	case elsewhere != "":
		return elsewhere
	case name == "token":
		return "keep the token out of this file: use token_file, or BULKHEAD_TOKEN"
	case len(siblings) == 0:
		return "docs/configuration.md lists the keys"
	}
	return "the keys here are " + strings.Join(siblings, ", ")
}

func split(key string) (table, name string) {
	dot := strings.LastIndexByte(key, '.')
	return key[:max(dot, 0)], key[dot+1:]
}
