//go:build unix

package launch

import (
	"os"
	"syscall"
)

// passedOn are for the ranks: schedulers use them to warn of preemption.
var passedOn = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2}
