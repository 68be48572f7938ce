package shm

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

func name(id uint64) string { return fmt.Sprintf("muster-%016x", id) }

// Create returns zeroed memory, and the descriptor by which peers can Open it until Close.
func Create(id uint64, size int) (memory []byte, fd int, err error) {
	// From Linux 6.3, a file that might be executed may be logged, or refused under
	// vm.memfd_noexec. Earlier kernels do not know the flag that rules it out.
	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	if fd, err = unix.MemfdCreate(name(id), flags|unix.MFD_NOEXEC_SEAL); errors.Is(err, unix.EINVAL) {
		fd, err = unix.MemfdCreate(name(id), flags)
	}
	if err != nil {
		return nil, 0, err
	}
	if err = unix.Ftruncate(fd, int64(size)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	}
	if err == nil {
		memory, err = unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, 0, errors.Join(err, unix.Close(fd))
	}
	return memory, fd, nil
}

// Close closes the descriptor from Create. The memory stays mapped.
func Close(fd int) { _ = unix.Close(fd) }

// Unmap frees this process's view of the memory.
func Unmap(memory []byte) { _ = unix.Munmap(memory) } // fails only for what is not mapped

// Open maps the memory that process pid has open as peerFD.
func Open(pid, peerFD int, id uint64, size int, writable bool) ([]byte, error) {
	// The descriptor may have been reused, for a file that even opening would
	// disturb. O_PATH takes hold of it without that.
	handle, err := unix.Open(fmt.Sprintf("/proc/%d/fd/%d", pid, peerFD), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer Close(handle)
	path := fmt.Sprintf("/proc/self/fd/%d", handle)
	if target, err := os.Readlink(path); target != "/memfd:"+name(id)+" (deleted)" {
		return nil, cmp.Or(err, errors.New("the descriptor is that of another file"))
	}
	mode, protection := unix.O_RDONLY, unix.PROT_READ
	if writable {
		mode, protection = unix.O_RDWR, unix.PROT_READ|unix.PROT_WRITE
	}
	fd, err := unix.Open(path, mode|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer Close(fd)

	// Reading past the end of the file would kill this process.
	var stat unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err = cmp.Or(err, unix.Fstat(fd, &stat)); err != nil || seals&unix.F_SEAL_SHRINK == 0 || stat.Size < int64(size) {
		return nil, cmp.Or(err, errors.New("the memory is short, or may shrink"))
	}
	return unix.Mmap(fd, 0, size, protection, unix.MAP_SHARED)
}

// PeerPID returns the process at the far end, as this one's namespace numbers it, or 0 if
// it has no number there.
func PeerPID(conn *net.UnixConn) (pid int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(fd uintptr) {
		var peer *unix.Ucred
		if peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = int(peer.Pid)
		}
	})
	return pid, cmp.Or(closed, err)
}
