package monitor

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// These bound what clients can take from the launcher, whose ranks need descriptors too.
const (
	maxClients   = 32
	maxHeader    = 16 << 10
	readTimeout  = 5 * time.Second
	writeTimeout = 15 * time.Second
	idleTimeout  = 2 * time.Minute
)

// Serve serves a job at /metrics on addr, for as long as the process runs.
func Serve(addr string, job *Job) (net.Addr, error) {
	addr = strings.TrimSpace(addr)
	if _, port, err := net.SplitHostPort(addr); err != nil || port == "" || strings.Contains(addr, "/") {
		return nil, fmt.Errorf("%q: want HOST:PORT, such as 127.0.0.1:9400, or :PORT for every interface", addr)
	}
	listener, err := net.Listen("tcp", addr)
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("cannot listen at %s: %w", addr, failure.Err)
	} else if err != nil {
		return nil, err
	}
	go func() { _ = newServer(job).Serve(listener) }() // it waits out a shortage of descriptors
	return listener.Addr(), nil
}

func newServer(job *Job) *http.Server {
	registry := prometheus.NewRegistry()
	registry.MustRegister(job)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{CoalesceGather: true}))
	return &http.Server{
		Handler: mux, ConnState: new(clients).note, MaxHeaderBytes: maxHeader,
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		ErrorLog: log.New(io.Discard, "", 0), // a client's trouble is not the job's
	}
}

// clients are the open connections, by how long each has been in its state. The oldest
// makes room for a new one, so that those that stall cannot keep a scraper out.
type clients struct {
	mu    sync.Mutex
	conns []net.Conn
}

func (c *clients) note(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conns = slices.DeleteFunc(c.conns, func(other net.Conn) bool { return other == conn }); state == http.StateClosed {
		return
	}
	if c.conns = append(c.conns, conn); len(c.conns) > maxClients {
		_ = c.conns[0].Close() // its client can ask again
		c.conns = c.conns[1:]
	}
}
