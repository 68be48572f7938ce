package process

import (
	"os"
	"os/exec"
)

func spawn(cmd *exec.Cmd) (release func(), err error) { return func() {}, cmd.Start() }

func groupExists(*os.Process) bool { return false }

// signalGroup kills the process, as Windows has no signal to send it.
func signalGroup(p *os.Process, _ os.Signal) {
	_ = p.Kill() // it fails only if the process is gone
}
