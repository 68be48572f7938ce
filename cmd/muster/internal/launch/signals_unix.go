//go:build unix

package launch

import (
	"os"
	"syscall"
)

// warnings are for the ranks: schedulers send them ahead of a preemption or a limit.
var warnings = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGXCPU}
