//go:build compat

package compat

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
)

// newSettings need the second release of every process.
var newSettings = map[string]func(*muster.Config){
	"MinSize":      func(c *muster.Config) { c.MinSize, c.VacancyTimeout = 1, patience },
	"AnyRank":      func(c *muster.Config) { c.Rank = muster.AnyRank },
	"StuckTimeout": func(c *muster.Config) { c.StuckTimeout = time.Hour },
}

func expectRefusal(t *testing.T, id muster.ID, set func(*muster.Config), names string) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cfg := muster.Config{ID: id, Size: 2}
	set(&cfg)
	if _, err := muster.Join(ctx, cfg); !errors.Is(err, muster.ErrRejected) || !strings.Contains(err.Error(), names+" runs an older release") {
		t.Errorf("got %v, want ErrRejected that names %s", err, names)
	}
}

func TestNewSettingsRefuseARankOfTheFirstRelease(t *testing.T) {
	for name, set := range newSettings {
		t.Run(name, func(t *testing.T) {
			root, err := muster.NewRoot(muster.RootConfig{Listen: "127.0.0.1:0"})
			if err != nil {
				t.Fatal(err)
			}
			defer root.Close() //nolint:errcheck // the test is over
			sh := newShell(t)
			old := sh.command("MUSTER_ID="+root.ID().Token(), "MUSTER_RANK=1", "MUSTER_SIZE=2", first.worker())
			sh.background(old)
			expectRefusal(t, root.ID(), set, fmt.Sprintf("pid %d)", old.Process.Pid))
		})
	}
}

func TestNewSettingsRefuseARootOfTheFirstRelease(t *testing.T) {
	_, token := startRoot(newShell(t), first)
	id, err := muster.ParseID(token)
	if err != nil {
		t.Fatal(err)
	}
	for _, set := range newSettings {
		expectRefusal(t, id, set, "the root at "+id.Addr())
	}
}
