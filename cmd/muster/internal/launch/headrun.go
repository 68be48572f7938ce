package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/muster/muster/internal/environ"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

// Lead is muster root --nodes. It returns the exit code once the job has its verdict, or
// the process is to leave the job to another root. An error means that nothing was begun.
func Lead(listen string, nodes Span, to Outputs, env environ.Env, stderr io.Writer) (code int, err error) {
	if nodes.Min < 1 || nodes.Max > limits.Size {
		return 0, fmt.Errorf("--nodes must be from 1 to %d", limits.Size)
	}
	settings, err := env.Settings()
	if err != nil {
		return 0, err
	}
	id, err := headID(listen, env)
	if err != nil {
		return 0, err
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // the job outlasts the reader of its log
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, heeded(syscall.SIGINT, syscall.SIGTERM)...)
	out := newConsole(stderr, stderr)
	records, err := openRecords(to, "muster root --nodes "+nodes.String(), out)
	if err != nil {
		return 0, err
	}
	h, err := openHead(id, listen, nodes, settings, settings.Logger(out), out.say, records)
	if err != nil {
		records.close(failure("cannot listen: %v", err).leaving())
		return 0, fmt.Errorf("cannot listen: %w", err)
	}
	records.setRoot(ownID(id, h.port.Addr(), settings.Net.Family), netio.Settings{Family: settings.Net.Family})
	out.say(fmt.Sprintf("listening at %s for the launchers of --nodes %s", h.port.Addr(), &nodes))
	go func() {
		for sig := range signals {
			h.mu.Lock()
			if sig == syscall.SIGINT {
				h.stop(interrupt{Signal: syscall.SIGINT, Node: -1, On: "the root"})
			} else { // as when its machine is drained
				h.abdicate(outcome{Lines: []string{"stopped by SIGTERM; the launchers keep the job for the next root"}})
			}
			h.mu.Unlock()
		}
	}()
	end := h.run()
	records.close(end)
	return out.conclude(context.Background(), end), nil
}

// ownID returns the ID by which a head that listens at addr reaches its own root.
func ownID(id messages.ID, addr net.Addr, family netio.Family) messages.ID {
	at := *addr.(*net.TCPAddr)
	if at.IP.IsUnspecified() {
		if at.IP = net.IPv4(127, 0, 0, 1); family == netio.IPv6 {
			at.IP = net.IPv6loopback
		}
	}
	own, _ := messages.NewID(at.String(), id.Secret()) // both have been accepted before
	if id.Encrypted() {
		return own.WithEncryption()
	}
	return own
}

// headID returns an ID with the job's secret. Its address only says where to listen:
// each launcher gives its ranks the one that it has itself.
func headID(listen string, env environ.Env) (messages.ID, error) {
	id, err := env.ID()
	if !errors.Is(err, environ.ErrNoJob) {
		return id, err
	}
	if len(listen) > 0 && listen[0] == ':' {
		listen = "0.0.0.0" + listen
	}
	if _, err = messages.NewID(listen, ""); err != nil {
		return messages.ID{}, errors.New("--nodes needs --listen HOST:PORT, with a port that the launchers can be given as --addr")
	}
	return env.NewID(listen)
}
