package logs

import (
	"regexp/syntax"
	"slices"
	"unicode"
)

// A shape is a run of ASCII characters, each from a set, that every match of a pattern
// holds: for \b[45]\d\d\b, a 4 or a 5 and two digits. Looking for it takes a step a byte,
// and spares most values the regular expression where a pattern has no good literal.
type shape struct {
	// places has bit i set for each byte that may stand at place i of the run.
	places [256]uint64
	length int
}

func shapeOf(tree *syntax.Regexp) *shape {
	const longest = 64
	var run, best shape
	var walk func(*syntax.Regexp)
	// next takes pairs of a first and a last character, as a syntax tree has them.
	next := func(ranges []rune) {
		if run.length == longest || len(ranges) == 0 || slices.Max(ranges) > unicode.MaxASCII {
			run = shape{}
			return
		}
		for bounds := range slices.Chunk(ranges, 2) {
			for c := bounds[0]; c <= bounds[1]; c++ {
				run.places[c] |= 1 << run.length
			}
		}
		if run.length++; run.length > best.length {
			best = run
		}
	}
	walk = func(node *syntax.Regexp) {
		switch node.Op {
		case syntax.OpCharClass:
			next(node.Rune)
		case syntax.OpLiteral:
			for _, r := range node.Rune {
				next(casesOf(r))
			}
		case syntax.OpConcat, syntax.OpCapture:
			for _, part := range node.Sub {
				walk(part)
			}
		case syntax.OpPlus: // The first repetition ends one run, and the last begins another.
			walk(node.Sub[0])
			last := node.Sub[0]
			if run = (shape{}); last.Op == syntax.OpCharClass {
				next(last.Rune)
			}
		case syntax.OpBeginLine, syntax.OpEndLine, syntax.OpWordBoundary:
		default:
			run = shape{}
		}
	}
	walk(tree.Simplify())
	return &best
}

func casesOf(r rune) []rune {
	ranges := []rune{r, r}
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		ranges = append(ranges, other, other)
	}
	return ranges
}

// in is the shift-and search: bit i of matched says that the run's first i+1 places end at this byte.
func (s *shape) in(value []byte) bool {
	if s.length == 0 {
		return true
	}
	var matched uint64
	whole := uint64(1) << (s.length - 1)
	for _, b := range value {
		if matched = (matched<<1 | 1) & s.places[b]; matched&whole != 0 {
			return true
		}
	}
	return false
}
