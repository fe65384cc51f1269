package background

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// startsUncontained reports whether a node starts a goroutine whose panic would end the process.
func startsUncontained(node ast.Node) bool {
	if selector, ok := node.(*ast.SelectorExpr); ok && (selector.Sel.Name == "AfterFunc" || selector.Sel.Name == "Go") {
		owner, ok := selector.X.(*ast.Ident)
		return !ok || owner.Name != "background"
	}
	_, isGo := node.(*ast.GoStmt)
	return isGo
}

func TestTheAgentStartsAllBackgroundWorkHere(t *testing.T) {
	files, checked := token.NewFileSet(), 0
	for _, root := range []string{"../../agent", "../archive", "../dialect", "../treecopy", "../link/listener.go"} {
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			// threads.Reserve runs before the agent serves anything.
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.HasSuffix(path, "threads/threads.go") {
				return err
			}
			file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
			if err != nil {
				return err
			}
			checked++
			for node := range ast.Preorder(file) {
				if startsUncontained(node) {
					t.Errorf("%s: use package background, so that a panic there cannot end PID 1", files.Position(node.Pos()))
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if checked == 0 {
		t.Error("no file was checked")
	}
}
