//go:build unix

package history

import (
	"errors"
	"os"
	"syscall"
)

// tryLock locks the file until it is closed. Both results are false on a file system
// that has no locks.
func tryLock(file *os.File) (locked, busy bool) {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	return err == nil, errors.Is(err, syscall.EWOULDBLOCK)
}
