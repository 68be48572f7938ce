package netio

import (
	"context"
	"fmt"
	"net"
	"runtime"
)

// Transport dials and listens. The network is "tcp", "tcp4" or "tcp6". A dial
// that nobody listens for must fail with an error that matches
// syscall.ECONNREFUSED, and addresses must print as ip:port.
type Transport interface {
	Dial(ctx context.Context, network, address string) (net.Conn, error)
	Listen(network, address string) (net.Listener, error)
}

// system is the default Transport. Heartbeats make TCP keep-alives needless.
type system struct{}

func (system) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return (&net.Dialer{KeepAlive: -1, Control: leavePortFree}).DialContext(ctx, network, address)
}

func (system) Listen(network, address string) (net.Listener, error) {
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	return config.Listen(context.Background(), network, address)
}

func (s Settings) transport() Transport {
	if s.Transport == nil {
		return system{}
	}
	return s.Transport
}

// unixSockets reports whether to use Linux's abstract sockets. They leave no
// file behind, reach exactly as far as loopback, and get the same handshake.
func (s Settings) unixSockets() bool {
	return runtime.GOOS == "linux" && !s.TCPOnly && s.Transport == nil
}

func unixName(endpoint uint64) string { return fmt.Sprintf("@muster-%016x", endpoint) }
