//go:build cluster

package cluster

import (
	"context"
	"errors"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/checkpoint"
)

func TestFullOrReadOnlyDiskIsAnError(t *testing.T) {
	dir := t.TempDir()
	check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=64k"))
	t.Cleanup(func() { check(t, syscall.Unmount(dir, 0)) })
	// job wants to restore step 1, if anything, and then saves a part of that length.
	job := func(step uint64, length int) error {
		store := checkpoint.New(checkpoint.Config{Dir: dir})
		check(t, muster.Run(t.Context(), muster.Config{Size: 1, HostRoot: true}, func(ctx context.Context, g *muster.Group) error {
			if got, part, err := store.Restore(ctx, g, nil); step > 1 && (got != 1 || len(part) != 100) {
				t.Errorf("restored step %d and %d bytes: %v", got, len(part), err)
			}
			return store.Save(ctx, g, step, make([]byte, length))
		}))
		return store.Close()
	}
	check(t, job(1, 100))
	if err := job(2, 1<<20); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("on a full disk: %v", err)
	}
	if left, _ := filepath.Glob(dir + "/*/*.tmp"); len(left) > 0 {
		t.Errorf("%q still fill the disk", left)
	}
	check(t, job(1, 100))
	check(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	if err := job(3, 100); !errors.Is(err, syscall.EROFS) {
		t.Errorf("on a read-only disk: %v", err)
	}
}
