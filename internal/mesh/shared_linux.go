package mesh

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// Shared memory is a file with no path, which vanishes with its last user. A peer
// opens it through /proc, so it must be the same user's and see the owner's PID.

func sharedName(id uint64) string { return fmt.Sprintf("muster-%016x", id) }

func createShared(id uint64) (memory []byte, fd int, err error) {
	if fd, err = unix.MemfdCreate(sharedName(id), unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING); err != nil {
		return nil, 0, err
	}
	if err = unix.Ftruncate(fd, poolSize); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	}
	if err == nil {
		memory, err = unix.Mmap(fd, 0, poolSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, 0, errors.Join(err, unix.Close(fd))
	}
	return memory, fd, nil
}

func closeShared(memory []byte, fd int) {
	unmapShared(memory)
	_ = unix.Close(fd)
}

func unmapShared(memory []byte) { _ = unix.Munmap(memory) } // fails only for what is not mapped

// mapShared maps the memory that the process at the far end has open as peerFD.
func mapShared(conn *net.UnixConn, id uint64, peerFD int) ([]byte, error) {
	pid, err := peerPID(conn)
	if err != nil {
		return nil, err
	}
	// The descriptor may have been reused, for a file that even opening would
	// disturb. O_PATH takes hold of it without that.
	handle, err := unix.Open(fmt.Sprintf("/proc/%d/fd/%d", pid, peerFD), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(handle) }()
	path := fmt.Sprintf("/proc/self/fd/%d", handle)
	if name, err := os.Readlink(path); name != "/memfd:"+sharedName(id)+" (deleted)" {
		return nil, cmp.Or(err, errors.New("the descriptor is that of another file"))
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()

	// Reading past the end of the file would kill this process.
	var stat unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err = cmp.Or(err, unix.Fstat(fd, &stat)); err != nil || seals&unix.F_SEAL_SHRINK == 0 || stat.Size < poolSize {
		return nil, cmp.Or(err, errors.New("the memory is short, or may shrink"))
	}
	return unix.Mmap(fd, 0, poolSize, unix.PROT_READ, unix.MAP_SHARED)
}

func peerPID(conn *net.UnixConn) (pid int32, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(fd uintptr) {
		var peer *unix.Ucred
		if peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = peer.Pid
		}
	})
	return pid, cmp.Or(closed, err)
}
