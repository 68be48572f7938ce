package netio

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

// The errors of an [Endpoint], for [errors.Is]. After any other error of a dial,
// a later one may succeed.
var (
	// ErrRefused means that nobody listens at the address, or another endpoint does.
	ErrRefused = errors.New("the endpoint is not there")
	// ErrRejected means that the peer has another secret or protocol version, that only
	// one of the two is encrypted, or that the peer is the root of a job that its
	// launcher has given another name.
	ErrRejected = errors.New("the handshake failed")
	// ErrConnected means that the two endpoints have a connection already, or are
	// about to, as when they dial each other at once.
	ErrConnected = errors.New("the two endpoints have another connection")
	// ErrLocal means that this process or its host is at fault: it is out of
	// descriptors or ports, or has no address from which to dial.
	ErrLocal = errors.New("this process cannot open a connection")
)

// classified matches one of the errors above, and keeps the text of its cause.
type classified struct{ class, cause error }

func (c classified) Error() string   { return c.cause.Error() }
func (c classified) Unwrap() []error { return []error{c.class, c.cause} }

func isRefusal(err error) bool {
	const wsaeconnrefused = syscall.Errno(10061)
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, wsaeconnrefused)
}

func outOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

func descriptorError(err error) error {
	if limit, known := descriptorLimit(); known && !errors.Is(err, syscall.ENFILE) {
		return classified{ErrLocal, fmt.Errorf("it is out of file descriptors: the limit (ulimit -n) is %d: %w", limit, err)}
	}
	return classified{ErrLocal, fmt.Errorf("it is out of file descriptors: %w", err)}
}

// explainDial classifies the error of a Transport's Dial.
func explainDial(err error) error {
	switch {
	case isRefusal(err):
		return classified{ErrRefused, err}
	case outOfDescriptors(err):
		return descriptorError(err)
	case !errors.Is(err, syscall.EADDRNOTAVAIL) && !errors.Is(err, syscall.EAFNOSUPPORT):
		return err
	}
	to := addressIn(err)
	switch {
	case to == nil:
		return classified{ErrLocal, fmt.Errorf("its host is out of local ports, or has no address to dial from: %w", err)}
	case hasSourceAddress(to):
		return classified{ErrLocal, fmt.Errorf("its host is out of local ports: %w", err)}
	}
	return classified{ErrLocal, fmt.Errorf("its host has no %s address to dial from: %w", familyOf(to.IP), err)}
}

// explainListen is explainDial for Listen.
func explainListen(err error) error {
	switch at := addressIn(err); {
	case outOfDescriptors(err):
		return descriptorError(err)
	case at != nil && (errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)):
		return classified{ErrLocal, fmt.Errorf("this host does not have the %s address %s: %w", familyOf(at.IP), at.IP, err)}
	}
	return err
}

func addressIn(err error) *net.TCPAddr {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		addr, _ := op.Addr.(*net.TCPAddr)
		return addr
	}
	return nil
}

// hasSourceAddress tells apart the two causes of EADDRNOTAVAIL. Connecting a UDP
// socket sends nothing, and needs a source address but no TCP port.
func hasSourceAddress(to *net.TCPAddr) bool {
	probe, err := net.DialUDP("udp", nil, (*net.UDPAddr)(to))
	if err == nil {
		_ = probe.Close()
	}
	return !errors.Is(err, syscall.EADDRNOTAVAIL) && !errors.Is(err, syscall.EAFNOSUPPORT)
}

func familyOf(ip net.IP) string {
	if ip.To4() != nil {
		return "IPv4"
	}
	return "IPv6"
}
