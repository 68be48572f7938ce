package imports_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// A type with more methods than this has more than one job.
const maxMethods = 40

func TestNoTypeHasTooManyMethods(t *testing.T) {
	type declared struct{ dir, pkg, name string }
	methods := map[declared]map[string]bool{} // by name, since each system may have its own
	err := filepath.WalkDir("../..", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "../.." && (entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case filepath.Ext(path) != ".go":
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil || ast.IsGenerated(file) {
			return err
		}
		for _, decl := range file.Decls {
			if method, ok := decl.(*ast.FuncDecl); ok && method.Recv != nil {
				key := declared{filepath.Dir(path), file.Name.Name, receiverType(method)}
				if methods[key] == nil {
					methods[key] = map[string]bool{}
				}
				methods[key][method.Name.Name] = true
			}
		}
		return nil
	})
	if err != nil || len(methods[declared{"../..", "muster", "Group"}]) == 0 {
		t.Fatalf("the walk did not find muster.Group: %v", err)
	}
	for key, names := range methods {
		if len(names) > maxMethods {
			t.Errorf("%s in %s has %d methods, want at most %d", key.name, key.dir, len(names), maxMethods)
		}
	}
}

// receiverType returns T for a receiver such as *T[K].
func receiverType(method *ast.FuncDecl) string {
	for node := range ast.Preorder(method.Recv.List[0].Type) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}
