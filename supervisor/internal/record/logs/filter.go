package logs

import (
	"bytes"
	"cmp"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var (
	filterSyntax = regexp.MustCompile(`(?s)^\s*([A-Za-z_.]+)\s*(>=|<=|!=|==|=|>|<)\s*(.*?)\s*$`)
	levels       = []proto.Level{proto.LevelDebug, proto.LevelInfo, proto.LevelWarn, proto.LevelError}
)

// A filter compares one field of a record. A record without that field never passes.
type filter struct {
	key      []byte
	operator string
	// compare orders a stored value against the wanted one.
	compare func(value []byte) int
}

func parseFilter(text string) (filter, error) {
	parts := filterSyntax.FindStringSubmatch(text)
	if parts == nil {
		return filter{}, proto.CodeInvalidRequest.Errorf("cannot read %.200q as a filter", text).
			WithHint("write FIELD, one of = != < <= > >=, and a value, in quotes for the shell: 'status>=500'")
	}
	name, operator, want := strings.ToLower(parts[1]), parts[2], parts[3]
	name = name[strings.LastIndexByte(name, '.')+1:] // Only the last part counts, so result.exit_code is exit_code.
	if len(want) >= 2 && want[0] == want[len(want)-1] && strings.ContainsAny(want[:1], `"'`) {
		want = want[1 : len(want)-1]
	}
	kind, known := fieldKinds()[name]
	if !known {
		return filter{}, proto.CodeInvalidRequest.Errorf("cannot filter on %.200q: no log record has that field", parts[1]).
			WithHint("use one of %s", strings.Join(slices.Sorted(maps.Keys(fieldKinds())), ", "))
	}
	f := filter{key: []byte(`"` + name + `":`), operator: operator}
	var err error
	switch {
	case name == "level":
		f.compare, err = compareLevel(want)
	case kind == reflect.Struct:
		f.compare, err = compareTime(want)
	case kind == reflect.Int || kind == reflect.Int64 || kind == reflect.Float64:
		f.compare, err = compareNumber(name, want)
	case strings.ContainsAny(operator, "<>"):
		err = proto.CodeInvalidRequest.Errorf("cannot compare %s with %s: it is text", name, operator).WithHint("use = or !=, or a keyword")
	default:
		f.compare = compareText([]byte(want))
	}
	return f, err
}

// passes is true if any value of the field compares as asked, or for != if none is equal.
func (f filter) passes(line []byte) bool {
	found := false
	for value := range fieldValues(line, f.key) {
		found = true
		order := f.compare(value)
		if order == 0 && strings.HasSuffix(f.operator, "=") {
			return f.operator != "!="
		}
		if order < 0 && f.operator[0] == '<' || order > 0 && f.operator[0] == '>' {
			return true
		}
	}
	return found && f.operator == "!="
}

func compareText(want []byte) func([]byte) int {
	return func(value []byte) int {
		if bytes.EqualFold(value, want) {
			return 0
		}
		return 1
	}
}

func compareLevel(want string) (func([]byte) int, error) {
	rank := slices.Index(levels, proto.Level(strings.Replace(strings.ToUpper(want), "WARNING", "WARN", 1)))
	if rank < 0 {
		return nil, proto.CodeInvalidRequest.Errorf("cannot read %.200q as a level", want).WithHint("use DEBUG, INFO, WARN or ERROR")
	}
	return func(value []byte) int {
		return slices.IndexFunc(levels, func(level proto.Level) bool { return string(level) == string(value) }) - rank
	}, nil
}

func compareTime(want string) (func([]byte) int, error) {
	moment, err := human.ParseTime(want, time.Now())
	return func(value []byte) int {
		var stored time.Time
		_ = stored.UnmarshalText(value) // It is valid, since encode wrote it.
		return stored.Compare(moment)
	}, err
}

// compareNumber also reads 2s for a field in milliseconds, and 1.5g for one in bytes.
func compareNumber(name, want string) (func([]byte) int, error) {
	number, err := strconv.ParseFloat(want, 64)
	switch {
	case err == nil && !math.IsNaN(number):
	case strings.HasSuffix(name, "_ms"):
		var d time.Duration
		d, err = human.ParseDuration(want)
		number = float64(d) / float64(time.Millisecond)
	case strings.HasSuffix(name, "bytes"):
		var size int64
		size, err = human.ParseSize(want)
		number = float64(size)
	default:
		err = proto.CodeInvalidRequest.Errorf("cannot compare %s with %.200q: want a number", name, want)
	}
	return func(value []byte) int {
		stored, _ := strconv.ParseFloat(string(value), 64) // It is valid, since encode wrote it.
		return cmp.Compare(stored, number)
	}, err
}

// fieldKinds maps each field of a record, at any depth, to its kind. Struct stands for a time.
var fieldKinds = sync.OnceValue(func() map[string]reflect.Kind {
	kinds := map[string]reflect.Kind{}
	var visit func(reflect.Type)
	visit = func(parent reflect.Type) {
		for _, field := range reflect.VisibleFields(parent) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			t := field.Type
			for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
				t = t.Elem()
			}
			switch {
			case name == "", t == reflect.TypeFor[proto.Step](): // A step contains itself, and repeats an error's hint.
			case t.Kind() == reflect.Struct && t != reflect.TypeFor[time.Time]():
				visit(t)
			default:
				kinds[name] = t.Kind()
			}
		}
	}
	visit(reflect.TypeFor[proto.LogRecord]())
	return kinds
})
