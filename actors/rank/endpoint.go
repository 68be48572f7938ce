package rank

import (
	"github.com/rs/zerolog"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/messages"
)

// Endpoint is one listening port and its links, for several ranks of one job to
// share. They then use one link to each other endpoint, and reach each other
// without a socket.
type Endpoint struct{ shared *mesh.Endpoint }

// NewEndpoint returns an endpoint for Config.Endpoint. It reads cfg's ID, Net,
// FailureTimeout and Logger.
func NewEndpoint(cfg Config) (*Endpoint, error) {
	shared, err := cfg.newEndpoint(cfg.Logger)
	if err != nil {
		return nil, fault.In("endpoint", 0, err)
	}
	return &Endpoint{shared}, nil
}

// Close frees the endpoint's sockets and goroutines. Call it after the last of
// its ranks has closed: any other is lost. It may be called twice.
func (e *Endpoint) Close() error { return e.shared.Close() }

func (c *Config) newEndpoint(log zerolog.Logger) (*mesh.Endpoint, *messages.Error) {
	if c.ID.Addr() == "" {
		return nil, errNoID()
	}
	endpoint, err := mesh.NewEndpoint(mesh.Config{ID: c.ID, Settings: c.Net, FailureTimeout: c.FailureTimeout, Logger: log})
	if err != nil {
		return nil, fault.New(err, nil, "%v", err)
	}
	return endpoint, nil
}

func errNoID() *messages.Error {
	return fault.Invalid("the ID is empty: take it from NewRoot, ParseID or FromEnv")
}
