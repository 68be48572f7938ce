package netio

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/internal/hidden"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/random"
	"github.com/muster/muster/messages"
)

// Config describes an endpoint.
type Config struct {
	// ID gives the root's address and the secret that peers must prove, and says
	// whether connections are encrypted.
	ID messages.ID
	// Settings say where the endpoint listens and how it dials.
	Settings Settings
	// FailureTimeout is the silence after which the caller gives a peer up: 10 s
	// by default, and at least 50 ms. The endpoint only tells its peers: it sends no
	// heartbeats, and its TCP sockets have no keep-alive.
	FailureTimeout time.Duration
	// Logger is silent by default. A slow one loses lines, and holds up only Close,
	// for a second.
	Logger zerolog.Logger

	heartbeatHolder //nolint:unused // hidden.In reaches it
}

// heartbeatHolder has a message that the links' protocol ignores. See awaitVerdict.
type heartbeatHolder = hidden.Holder[[]byte] //nolint:unused // see Config

// Endpoint is one party in a job, which its peers know by a random number. It
// dials and accepts connections, and is safe for concurrent use.
//
// Two endpoints have at most one open [Conn]. If they dial each other at once,
// one dial succeeds, and the other endpoint gets that connection from Accept.
// A root is the exception: it never dials, and accepts every connection.
type Endpoint struct {
	cfg    Config
	number uint64 // never 0, which stands for the root
	isRoot bool
	user   int // the effective ID of the process's user
	// everywhere says that a root listens on all addresses.
	everywhere bool
	log        *logging.Log
	// dropLog reports failed handshakes, at a limited rate.
	dropLog zerolog.Logger

	ctx      context.Context // ends with Close
	cancel   context.CancelFunc
	running  sync.WaitGroup
	accepted chan acceptResult
	unproved *unprovedSet
	pairs    pairs

	// listenMu is held while the endpoint starts or stops listening.
	listenMu  sync.Mutex
	listeners []net.Listener
	address   Address

	missedRoot atomic.Bool // the last dial of its own address has failed

	routeMu sync.Mutex
	route   rootRoute
	// listenZone is the interface of a link-local listener.
	listenZone string
}

// NewEndpoint returns an endpoint for any party but the root. It opens no socket yet.
func NewEndpoint(cfg Config) (*Endpoint, error) {
	cfg.FailureTimeout = cmp.Or(cfg.FailureTimeout, limits.FailureTimeout)
	if cfg.FailureTimeout < limits.MinFailureTimeout {
		return nil, fmt.Errorf("FailureTimeout is %v: want at least %v", cfg.FailureTimeout, limits.MinFailureTimeout)
	}
	if err := cfg.Settings.check(); err != nil {
		return nil, err
	}
	if id := cfg.ID; id.Encrypted() && id.Secret() == "" && id.Addr() != "" {
		return nil, errNoSecret
	}
	e := &Endpoint{
		cfg:      cfg,
		number:   random.Uint64() | 1,
		user:     os.Geteuid(),
		log:      logging.New(cfg.Logger),
		dropLog:  cfg.Logger.Sample(zerolog.LevelSampler{DebugSampler: fewLines(), WarnSampler: fewLines()}),
		accepted: make(chan acceptResult),
		unproved: &unprovedInProcess,
	}
	if cfg.Settings.Transport != nil {
		e.unproved = &unprovedSet{} // its connections need not be this process's descriptors
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	return e, nil
}

// NewRootEndpoint returns an endpoint that is listening as the root of a job, at
// listen, a host or host:port. Without one it listens where cfg's Settings or ID
// say, or else on the best interface. Without an ID it makes one, with a random secret.
func NewRootEndpoint(cfg Config, listen string) (*Endpoint, error) {
	e, err := NewEndpoint(cfg)
	if err != nil {
		return nil, err
	}
	e.isRoot = true
	if err := e.listenAsRoot(listen); err != nil {
		e.cancel()
		return nil, e.explainImplied(err)
	}
	return e, nil
}

func fewLines() zerolog.Sampler { return &zerolog.BurstSampler{Burst: 5, Period: 10 * time.Second} }

// ID returns the ID of the endpoint's job.
func (e *Endpoint) ID() messages.ID { return e.cfg.ID }

// Number returns the random number by which peers know the endpoint. They know a root as 0.
func (e *Endpoint) Number() uint64 {
	if e.isRoot {
		return 0
	}
	return e.number
}

// Close stops listening, and drops the connections that Accept has not returned.
// All others are the caller's to close. It may be called twice.
func (e *Endpoint) Close() error {
	e.listenMu.Lock()
	e.cancel()
	for _, listener := range e.listeners {
		_ = listener.Close() // nothing is lost if this fails
	}
	e.listeners = nil
	e.listenMu.Unlock()
	e.running.Wait()
	e.log.Flush()
	return nil
}

// closeWhenDone closes conn when ctx ends, unless keep is called first. Keep must
// be called once, and reports whether it came in time.
func closeWhenDone(ctx context.Context, conn net.Conn) (keep func() bool) {
	closed := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(closed)
		_ = conn.Close()
	})
	return func() bool {
		kept := stop()
		if !kept {
			<-closed
		}
		return kept
	}
}
