package muster

import (
	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/quiet"
	"github.com/muster/muster/messages"
)

// RootConfig describes a root. The zero value picks an interface by NCCL's
// rules, a free port and a random secret.
type RootConfig struct {
	// Listen is the host or host:port to listen on. Port 0 picks a free one.
	Listen string
	// ID, if set, is the job's ID, as when a root is restarted. Without Listen
	// the root listens at its address or, for a name other than localhost, on
	// its port at all addresses.
	ID ID
	// Logger is silent by default.
	Logger zerolog.Logger
	// Net narrows the choice of interface and port.
	Net NetSettings
	// System runs the root's actor. By default the process shares one.
	System *actor.ActorSystem
	// Encrypt makes the job's ID an encrypted one, as [messages.ID.WithEncryption] does.
	// Ranks follow [Root.ID], and need no setting of their own.
	Encrypt bool
}

// Root is where ranks check in. A formed group outlives it.
type Root struct {
	id   ID
	conn *conn
}

// NewRoot starts a root.
func NewRoot(cfg RootConfig) (*Root, error) {
	system := quiet.System(cfg.System)
	props := root.Props(root.Config{Listen: cfg.Listen, ID: cfg.ID, Logger: cfg.Logger, Net: cfg.Net, Encrypt: cfg.Encrypt})
	r := &Root{conn: connect(system, system.Root.SpawnPrefix(mailbox.Direct(props), "muster-root"))}
	listening := r.conn.identify()
	if listening.Err != nil {
		r.stop()
		return nil, listening.Err
	}
	r.id = listening.ID
	return r, nil
}

// ID returns what ranks need in order to join.
func (r *Root) ID() ID { return r.id }

// Abort ends the job. Every rank gets [ErrAborted] with the text of cause, even
// one that is still joining or joins later.
func (r *Root) Abort(cause error) { r.conn.tell(messages.EndJob{Cause: cause}) }

// Close stops the root. It may be called twice.
func (r *Root) Close() error {
	r.stop()
	return nil
}

func (r *Root) stop() {
	r.conn.tell(&actor.PoisonPill{})
	<-r.conn.stopped
}
