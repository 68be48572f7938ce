//go:build unix

package jobs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/muster/muster/messages"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyLiveJobsAreListed(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	id, err := messages.NewID("127.0.0.1:1", "secret")
	must(t, err)
	listing, err := Register(id, 4, []string{"train", "\x1b[2J"})
	must(t, err)

	files, err := filepath.Glob(filepath.Join(Dir(), "*"))
	must(t, err)
	info, err := os.Stat(files[0])
	must(t, err)
	if info.Mode() != 0o600 {
		t.Errorf("the entry has mode %v", info.Mode())
	}
	entry, err := os.ReadFile(files[0])
	must(t, err)
	must(t, os.WriteFile(files[0]+"-stale", entry, 0o600))

	list, err := List()
	if err != nil || len(list) != 1 || list[0].ID != id || list[0].PID != os.Getpid() || list[0].Command != `train \x1b[2J` {
		t.Errorf("got %+v, %v", list, err)
	}
	listing.Remove()
	if left, err := os.ReadDir(Dir()); err != nil || len(left) != 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestADirectoryThatIsNotPrivateIsRefused(t *testing.T) {
	for name, prepare := range map[string]func() error{
		"open":   func() error { must(t, os.Mkdir(Dir(), 0o700)); return os.Chmod(Dir(), 0o755) },
		"a link": func() error { return os.Symlink(t.TempDir(), Dir()) },
	} {
		t.Setenv("TMPDIR", t.TempDir())
		must(t, prepare())
		_, registering := Register(messages.ID{}, 1, nil)
		if _, listing := List(); registering == nil || listing == nil {
			t.Errorf("%s: Register gave %v and List %v", name, registering, listing)
		}
	}
}
