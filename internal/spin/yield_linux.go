package spin

import "golang.org/x/sys/unix"

// yield lets another process have the core. Go is not told, since it would hand the
// thread's goroutines to another thread.
func yield() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
