package main

import (
	"os"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// terminal returns the two sides of a new pseudoterminal.
func terminal(t *testing.T) (keyboard, tty *os.File) {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	must(t, err)
	must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	must(t, err)
	tty, err = os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|syscall.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() {
		must(t, tty.Close())
		must(t, keyboard.Close())
	})
	return keyboard, tty
}

func TestRunRanksAreNotStoppedByTheTerminal(t *testing.T) {
	keyboard, tty := terminal(t)
	cmd := launcherCommand(t.TempDir(), nil, "-n 1", shell(`
		cat /dev/tty; stty -echo -F /dev/tty
		trap 'echo saved; exit' TERM; (echo up; exec sleep 60) & wait`)...)
	cmd.Stdin, cmd.SysProcAttr = tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	l := follow(t, cmd)
	l.expect(`^\[0\] up$`)
	_, err := keyboard.WriteString("\x03") // Ctrl-C
	must(t, err)
	l.exits(130)
	l.expect(`^\[0\] saved$`)
}
