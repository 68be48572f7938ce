package board

import "golang.org/x/sys/unix"

func sendByte(fd uintptr, to string) {
	_ = unix.Sendto(int(fd), []byte{0}, unix.MSG_DONTWAIT, &unix.SockaddrUnix{Name: to})
}
