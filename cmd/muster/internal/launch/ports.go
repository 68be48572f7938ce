package launch

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"

	"github.com/muster/muster/messages"
)

// These ports lie below those that Linux and macOS give to outgoing connections,
// so one that is free stays free while a slow program starts.
const (
	firstQuietPort = 10000
	lastQuietPort  = 19999
	portTries      = 200
)

func quietPort(int) int { return firstQuietPort + rand.IntN(lastQuietPort-firstQuietPort+1) }

// reserve finds a free TCP port that someone else is to listen on. Until the
// claim is closed, its UDP twin keeps other launchers from picking the same.
func reserve(candidate func(try int) int) (port int, claim io.Closer, err error) {
	for try := range portTries {
		port = candidate(try)
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
		if claim, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		var probe net.Listener
		if probe, err = net.Listen("tcp", addr); err == nil {
			return port, claim, probe.Close()
		}
		err = errors.Join(err, claim.Close())
	}
	return 0, nil, fmt.Errorf("no free port in %d tries: %w", portTries, err)
}

// masterPort gives each attempt a fresh MASTER_PORT.
type masterPort struct {
	attempt, port int
	claim         io.Closer
}

func (m *masterPort) of(attempt int) (int, error) {
	if m.claim == nil || attempt != m.attempt {
		port, claim, err := reserve(quietPort)
		if err != nil {
			return 0, fmt.Errorf("%w: MASTER_PORT: %w", messages.ErrCannotStart, err)
		}
		m.release()
		*m = masterPort{attempt, port, claim}
	}
	return m.port, nil
}

func (m *masterPort) release() {
	if m.claim != nil {
		_ = m.claim.Close() // it has carried nothing
	}
}
