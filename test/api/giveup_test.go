package api_test

import (
	"context"
	"fmt"
	"net"
	"syscall"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

// doorman is a transport whose listener calls before ahead of each accept.
type doorman struct{ before func() error }

func (doorman) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}

func (d doorman) Listen(network, address string) (net.Listener, error) {
	l, err := net.Listen(network, address)
	return guardedListener{l, d}, err
}

type guardedListener struct {
	net.Listener
	doorman
}

func (l guardedListener) Accept() (net.Conn, error) {
	if err := l.before(); err != nil {
		return nil, err
	}
	return l.Listener.Accept()
}

func TestRankThatGivesUpTooLateJoinsAfterAll(t *testing.T) {
	// Long names make a table that ranks get from their neighbours.
	const size, late = 40, 7
	j := newJob(t, size, func(c *muster.Config) { c.Host = fmt.Sprintf("%0250d", c.Rank) })
	open := make(chan struct{})
	ctx, giveUp := context.WithCancel(j.ctx)
	defer giveUp()
	hesitant := j.joinUntil(ctx, late, func(c *muster.Config) {
		c.System, c.Net.Transport = newSystem(), doorman{func() error { <-open; return nil }}
	})
	others := func() []*muster.Group {
		defer close(open)
		others := values(j.joinAll(without(upTo(size), late)...))
		giveUp()
		return append(others, hesitant.value())
	}()
	healthy(j.ctx, t, others...)
}

func TestRankThatCannotAcceptFreesItsPlaceOnASharedEndpoint(t *testing.T) {
	t.Parallel()
	starved := func(c *muster.Config) { c.Net.Transport = doorman{func() error { return syscall.EMFILE }} }
	j := newJob(t, 2, starved).sharing(1)
	fails(t, j.join(0).err()).blames(0).says("descriptors")
	j.awaitState(messages.RankMissing, 0)
}
