package logs

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const maxKeyword = 1 << 10

// A keyword is a regular expression, with the shortcuts that make it fast.
type keyword struct {
	pattern *regexp.Regexp
	// A stored line can match only if it holds one of these, once folded. With none, any line can.
	needles [][]byte
	shape   *shape
}

func parseKeyword(text string) (keyword, error) {
	if len(text) > maxKeyword {
		return keyword{}, proto.CodeInvalidRequest.Errorf("cannot search for a keyword of more than %d bytes", maxKeyword)
	}
	source := "(?im)" + grepAlternation(text)
	pattern, err := regexp.Compile(source)
	if err != nil {
		problem := strings.NewReplacer("error parsing regexp: ", "", "(?im)", "").Replace(err.Error())
		return keyword{}, proto.CodeInvalidRequest.Errorf("cannot read the keyword %q as a regular expression: %s", text, problem).
			WithHint("to search for that very text, write '%s'", strings.ReplaceAll(regexp.QuoteMeta(text), `\|`, `[|]`))
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return keyword{}, err
	}
	return keyword{pattern: pattern, needles: needles(tree), shape: shapeOf(tree)}, nil
}

func (k keyword) matches(value []byte) bool { return k.shape.in(value) && k.pattern.Match(value) }

// grepAlternation reads grep's a\|b as a|b. A literal bar is then written [|].
func grepAlternation(text string) string {
	return strings.NewReplacer(`\\`, `\\`, `\|`, `|`).Replace(text)
}

func (k keyword) mayMatch(folded []byte) bool {
	return k.needles == nil || slices.ContainsFunc(k.needles, func(needle []byte) bool { return bytes.Contains(folded, needle) })
}

// needles returns literals of which every match of tree holds one, or nil if it knows none.
func needles(tree *syntax.Regexp) [][]byte {
	switch tree.Op {
	case syntax.OpLiteral:
		runs := strings.FieldsFunc(string(tree.Rune), changesWhenStored)
		if len(runs) == 0 {
			return nil
		}
		longest := slices.MaxFunc(runs, func(a, b string) int { return len(a) - len(b) })
		return [][]byte{appendFolded(nil, []byte(longest))}
	case syntax.OpCapture, syntax.OpPlus:
		return needles(tree.Sub[0])
	case syntax.OpConcat:
		var best [][]byte
		for _, part := range tree.Sub {
			if found := needles(part); shortest(found) > shortest(best) {
				best = found
			}
		}
		return best
	case syntax.OpAlternate:
		var all [][]byte
		for _, choice := range tree.Sub {
			found := needles(choice)
			if found == nil {
				return nil
			}
			all = append(all, found...)
		}
		return all
	default:
		return nil
	}
}

func shortest(literals [][]byte) int {
	if len(literals) == 0 {
		return 0
	}
	return len(slices.MinFunc(literals, func(a, b []byte) int { return len(a) - len(b) }))
}

// changesWhenStored is true for what JSON escapes, and for letters whose case
// appendFolded does not know.
func changesWhenStored(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r) || r == '"' || r == '\\'
	}
	return unicode.SimpleFold(r) != r || r == utf8.RuneError || !unicode.IsGraphic(r)
}
