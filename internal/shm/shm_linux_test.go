package shm

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

const ownID, ownSize = 7, 5000

func create(tb testing.TB) (memory []byte, fd int) {
	memory, fd, err := Create(ownID, ownSize)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { Unmap(memory); Close(fd) })
	return memory, fd
}

func TestMemoryCanNeitherShrinkNorBeExecuted(t *testing.T) {
	_, fd := create(t)
	if err := unix.Ftruncate(fd, 0); !errors.Is(err, unix.EPERM) {
		t.Errorf("truncating it: got %v", err)
	}
	if _, err := os.Stat("/proc/sys/vm/memfd_noexec"); err != nil {
		t.Skip("this kernel makes every such file executable")
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&0o111 != 0 {
		t.Errorf("its mode is %o: %v", stat.Mode, err)
	}
}

// FuzzOffer takes what a peer says of a board, a ring or a pool. It names only this process.
func FuzzOffer(f *testing.F) {
	memory, fd := create(f)
	memory[0] = 1
	f.Add(int32(0), uint64(ownID), uint16(ownSize))
	f.Add(int32(0), uint64(ownID), uint16(ownSize+1))
	f.Add(int32(0), uint64(ownID+1), uint16(1))
	f.Add(int32(-1), uint64(ownID), uint16(1))
	f.Fuzz(func(t *testing.T, fdOffset int32, id uint64, size uint16) {
		view, err := Open(os.Getpid(), fd+int(fdOffset), id, int(size), false)
		sound := id == ownID && size > 0 && size <= ownSize
		if err != nil {
			if sound && fdOffset == 0 {
				t.Error(err)
			}
			return
		}
		defer Unmap(view)
		if !sound || len(view) != int(size) || view[0] != 1 || view[size-1] != memory[size-1] {
			t.Errorf("%d bytes of another file, or beyond its end, are mapped", len(view))
		}
	})
}
