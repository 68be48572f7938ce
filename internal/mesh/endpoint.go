package mesh

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/internal/hidden"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

// Close waits this long for queued frames to leave, and then for peers to hang
// up. Closing first could reset the connection and discard those frames.
const (
	flushTimeout  = time.Second
	hangUpTimeout = 250 * time.Millisecond
)

// Settings say where an endpoint listens and how it dials.
type Settings = netio.Settings

// Address says how to reach an endpoint.
type Address = netio.Address

// Config describes an endpoint.
type Config struct {
	ID       messages.ID
	Settings Settings
	// FailureTimeout is the silence after which a link is down: 10 s by default.
	FailureTimeout time.Duration
	Logger         zerolog.Logger
}

func (c Config) forSockets() netio.Config {
	sockets := netio.Config{ID: c.ID, Settings: c.Settings, FailureTimeout: c.FailureTimeout, Logger: c.Logger}
	*hidden.In(&sockets) = appendHeader(nil, heartbeat(), 0)
	return sockets
}

// Endpoint is one listening port and its links. It is safe for concurrent use.
type Endpoint struct {
	cfg     Config
	log     *logging.Log
	sockets *netio.Endpoint
	number  uint64
	isRoot  bool

	ctx       context.Context
	cancel    context.CancelFunc
	running   sync.WaitGroup
	closeOnce sync.Once

	shared   sharedPool
	draining atomic.Int32 // the links whose queue has a goroutine

	portsMu  sync.RWMutex
	ports    map[uint32]*Port
	lastPort uint32

	mu      sync.Mutex
	closing bool
	links   map[uint64]*Link // by the peer's number, with the root at 0
	clock   clock
}

// NewEndpoint returns an endpoint for ranks. It starts to listen when the first
// of them has reached the root, because that decides on which address.
func NewEndpoint(cfg Config) (*Endpoint, error) {
	sockets, err := netio.NewEndpoint(cfg.forSockets())
	if err != nil {
		return nil, err
	}
	e := newEndpoint(cfg, sockets)
	e.start()
	return e, nil
}

// NewRootEndpoint returns an endpoint that listens as the root of a job, and the
// port that ranks know as [RootPort]. Listen and cfg.ID mean what they do in
// muster.RootConfig. It never dials.
func NewRootEndpoint(cfg Config, listen string, deliver func(Event)) (*Endpoint, *Port, error) {
	sockets, err := netio.NewRootEndpoint(cfg.forSockets(), listen)
	if err != nil {
		return nil, nil, err
	}
	e := newEndpoint(cfg, sockets)
	e.isRoot = true
	port := e.Attach(deliver)
	e.start()
	return e, port, nil
}

func newEndpoint(cfg Config, sockets *netio.Endpoint) *Endpoint {
	cfg.FailureTimeout = cmp.Or(cfg.FailureTimeout, limits.FailureTimeout)
	e := &Endpoint{
		cfg:     cfg,
		log:     logging.New(cfg.Logger),
		sockets: sockets,
		number:  sockets.Number(),
		ports:   map[uint32]*Port{},
		links:   map[uint64]*Link{},
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	return e
}

func (e *Endpoint) start() {
	e.startClock()
	e.running.Go(e.acceptLinks)
}

// ID returns the ID of the endpoint's job.
func (e *Endpoint) ID() messages.ID { return e.sockets.ID() }

// Listen makes the endpoint listen, unless it does already, and returns its
// address. The link to the root must have been up.
func (e *Endpoint) Listen() (Address, error) { return e.sockets.Listen() }

// Close sends what is queued, waiting a second at most, and frees every socket
// and goroutine. It must not be called while handling an [Event].
func (e *Endpoint) Close() error {
	e.closeOnce.Do(func() {
		e.awaitLinks(flushTimeout, func(l *Link) <-chan struct{} { return l.out.flushed() })

		e.mu.Lock()
		e.closing = true
		e.clock.stop()
		links := ordered.Values(e.links)
		e.mu.Unlock()
		_ = e.sockets.Close()
		for _, l := range links {
			l.hangUp()
		}
		e.awaitLinks(hangUpTimeout, func(l *Link) <-chan struct{} { return l.ctx.Done() })

		e.cancel()
		e.running.Wait()
		e.shared.close()
		e.log.Flush()
	})
	return nil
}

func (e *Endpoint) awaitLinks(limit time.Duration, done func(*Link) <-chan struct{}) {
	e.mu.Lock()
	links := ordered.Values(e.links)
	e.mu.Unlock()
	timeout := time.NewTimer(limit)
	defer timeout.Stop()
	for _, l := range links {
		select {
		case <-done(l):
		case <-timeout.C:
			return
		}
	}
}
