package sim

import (
	"bytes"
	"context"
	"net"
)

// telltale begins every machine's address, which a rank spells out when it checks in.
var telltale = []byte("192.0.2.")

// Dial taps the connections of an encrypted job.
func (p *process) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := p.Process.Dial(ctx, network, address)
	if err != nil || p.secrecy == nil {
		return conn, err
	}
	return &tapped{conn.(socket), p.secrecy}, nil
}

type socket interface {
	net.Conn
	CloseWrite() error
}

type tapped struct {
	socket
	log *trace
}

func (c *tapped) Write(data []byte) (int, error) {
	if bytes.Contains(data, telltale) {
		c.log.violate("secrecy", "%v writes to %v in clear: %q", c.LocalAddr(), c.RemoteAddr(), data[:min(len(data), 200)])
	}
	return c.socket.Write(data)
}
