package main

import (
	"context"
	"net"
	"sync/atomic"
)

// counter is a netio.Transport that counts the bytes which it reads.
type counter struct{ read atomic.Int64 }

func (c *counter) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return c.counted(new(net.Dialer).DialContext(ctx, network, address))
}

func (c *counter) Listen(network, address string) (net.Listener, error) {
	l, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	return countingListener{l, c}, nil
}

func (c *counter) counted(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return countingConn{conn, c}, nil
}

type countingListener struct {
	net.Listener
	counter *counter
}

func (l countingListener) Accept() (net.Conn, error) { return l.counter.counted(l.Listener.Accept()) }

type countingConn struct {
	net.Conn
	counter *counter
}

func (c countingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.counter.read.Add(int64(n))
	return n, err
}
