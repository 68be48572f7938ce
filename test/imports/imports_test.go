// Package imports_test holds the directions in which packages may import each other.
package imports_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/muster/muster"

// A package may import only from layers below its own, and from its own if that
// is open. A name covers the packages beneath it, unless a longer one does.
var layers = []struct {
	names []string
	open  bool
}{
	{[]string{"cmd", "bench", "examples", "test", "actors/rank/internal/parttest"}, true},
	{[]string{"checkpoint", "metrics", "mustertest"}, false},
	{[]string{"."}, false},
	{[]string{"actors/supervisor"}, false},
	{[]string{"actors/root", "actors/rank"}, false},
	{[]string{"actors/supervisor/internal"}, true},
	// The rank's parts.
	{parts("matching", "collectives", "calls", "proxies"), false},
	{parts("transfer", "detection", "eviction"), false},
	{parts("requests"), false},
	{parts("groups", "joining"), false},
	{parts("peers", "clock", "queue"), false},
	{[]string{"actors/proxy", "internal/inspect"}, false},
	{[]string{"internal/mesh"}, false},
	{[]string{"internal"}, true},
	{[]string{"netio"}, false},
	{[]string{"internal/tlsconn"}, false},
	{[]string{"messages", "internal/pool", "internal/wire", "internal/limits", "internal/logging", "internal/runqueue", "internal/random"}, false},
	{[]string{"internal/origin", "internal/hidden"}, false},
}

func parts(names ...string) []string {
	for i, name := range names {
		names[i] = "actors/rank/internal/" + name
	}
	return names
}

// public are the packages that users link.
var public = []string{".", "checkpoint", "metrics", "actors/supervisor", "actors/root", "actors/rank", "actors/proxy", "netio", "messages"}

// heavy must not reach a user's binary through them.
var heavy = []string{
	"google.golang.org/grpc",
	"github.com/asynkron/protoactor-go/remote", "github.com/asynkron/protoactor-go/cluster",
	"github.com/spf13/cobra", "github.com/spf13/pflag", "github.com/fatih/color", "github.com/dustin/go-humanize",
	"golang.org/x/term", "testing",
}

type pkg struct {
	ImportPath              string
	Imports, Deps, CgoFiles []string
}

func within(path, parent string) bool { return path == parent || strings.HasPrefix(path, parent+"/") }

// local returns a package's directory, if it is in this module.
func local(path string) (string, bool) {
	return filepath.ToSlash(filepath.Clean("." + strings.TrimPrefix(path, module))), within(path, module)
}

func layerOf(dir string) (layer int, found bool) {
	longest := 0
	for i, l := range layers {
		for _, name := range l.names {
			if within(dir, name) && len(name) > longest {
				layer, longest = i, len(name)
			}
		}
	}
	return layer, longest > 0
}

// onEachSystem checks the module's packages and all that they link.
func onEachSystem(t *testing.T, check func(*testing.T, map[string]pkg)) {
	// The test cache knows only of the files that this process looks at.
	if err := filepath.WalkDir("../..", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	for _, system := range []string{"linux", "darwin", "windows"} {
		t.Run(system, func(t *testing.T) {
			list := exec.Command("go", "list", "-e", "-deps", "-json=ImportPath,Imports,Deps,CgoFiles", "./...")
			list.Dir, list.Stderr, list.Env = "../..", t.Output(), append(os.Environ(), "GOOS="+system, "CGO_ENABLED=1")
			out, err := list.Output()
			if err != nil {
				t.Fatal(err)
			}
			all := map[string]pkg{}
			for stream := json.NewDecoder(bytes.NewReader(out)); stream.More(); {
				var p pkg
				if err := stream.Decode(&p); err != nil {
					t.Fatal(err)
				}
				all[p.ImportPath] = p
			}
			if len(all[module].Deps) == 0 {
				t.Fatalf("go list did not find %s", module)
			}
			check(t, all)
		})
	}
}

func TestImportsRunDownward(t *testing.T) {
	onEachSystem(t, func(t *testing.T, all map[string]pkg) {
		for path, p := range all {
			dir, ours := local(path)
			if !ours {
				continue
			}
			layer, found := layerOf(dir)
			if !found {
				t.Errorf("%s is in no layer", dir)
			}
			for _, imported := range p.Imports {
				target, ours := local(imported)
				if below, _ := layerOf(target); ours && (below < layer || below == layer && !layers[layer].open) {
					t.Errorf("%s must not import %s", dir, target)
				}
			}
		}
	})
}

func TestTheLibraryStaysLight(t *testing.T) {
	onEachSystem(t, func(t *testing.T, all map[string]pkg) {
		for path, p := range all {
			if dir, ours := local(path); !ours || !slices.Contains(public, dir) {
				continue
			}
			for _, linked := range append(p.Deps, path) {
				if slices.ContainsFunc(heavy, func(name string) bool { return within(linked, name) }) {
					t.Errorf("%s links %s", path, linked)
				}
				if _, ours := local(linked); ours && len(all[linked].CgoFiles) > 0 {
					t.Errorf("%s links cgo, through %s", path, linked)
				}
			}
		}
	})
}

// Whatever checkpoint does, a user's own package could.
func TestCheckpointUsesOnlyThePublicAPI(t *testing.T) {
	onEachSystem(t, func(t *testing.T, all map[string]pkg) {
		imports := all[module+"/checkpoint"].Imports
		if !slices.Contains(imports, module) {
			t.Fatalf("checkpoint imports only %v", imports)
		}
		for _, imported := range imports {
			if dir, ours := local(imported); ours && !slices.Contains(public, dir) {
				t.Errorf("checkpoint imports %s", dir)
			}
		}
	})
}
