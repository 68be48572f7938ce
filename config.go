package muster

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/rank"
)

// Config describes one rank. The zero value of every field after Size is a
// sound default.
type Config struct {
	// ID names the job. It comes from [Root.ID], [ParseID] or [FromEnv].
	ID ID
	// Size is the number of seats, and the same on all ranks. Rank is this member's
	// seat, from 0 to Size-1, or [AnyRank] to take any that is vacant and otherwise
	// wait as a spare.
	Rank, Size int

	// StartID names this start of the rank. Once a [Run] has finished, only the
	// starts that took part may join again. It comes from a supervisor, through
	// [FromEnv], so that all programs of a script share it. The default is the
	// start that a supervisor in this process has made, or else the process.
	StartID string
	// MinSize lets the job go on with as few ranks as that, and is the same on all of
	// them. It declares that the program divides its work by [Group.Size] and
	// [Group.Rank], which may then change with each epoch. The default is Size.
	MinSize int
	// VacancyTimeout is how long MinSize ranks wait for the vacant seats to be taken
	// before they go on without them: 5 s by default.
	VacancyTimeout time.Duration
	// StuckTimeout evicts a rank that keeps another waiting for that long while it is
	// in no call itself, and after twice that whatever it is in. It must be longer than
	// the slowest step. By default no rank is evicted for being slow.
	StuckTimeout time.Duration

	// HostRoot makes this rank run the root, at ID's address, for as long as it
	// has a group open. A group of one may then leave ID empty.
	HostRoot bool
	// Handlers are the methods that this rank's proxy serves.
	Handlers map[string]Handler
	// Proxy is your own actor in System, which serves the methods that Handlers
	// lacks. It gets a proxy.Call, and responds with a proxy.Result.
	Proxy *actor.PID
	// SplitShare makes split groups use their parent's proxy actor.
	SplitShare bool
	// Host is what Local and the collectives go by. The default is the hostname.
	Host string
	// FailureTimeout is the silence after which a peer is lost: 10 s by
	// default, and at least 50 ms.
	FailureTimeout time.Duration
	// MaxMessage bounds a message, a call and a collective's result, in bytes:
	// 1 GiB by default.
	MaxMessage int
	// MaxUnmatched bounds the memory of messages that have arrived before their
	// receive, in bytes: 64 MiB by default. Beyond it, senders wait.
	MaxUnmatched int
	// Logger is silent by default.
	Logger zerolog.Logger
	// Net says where the rank listens.
	Net NetSettings
	// Endpoint is shared with other ranks of the job in this process. Its
	// network settings and FailureTimeout then apply to their links. By default
	// the rank has its own.
	Endpoint *Endpoint
	// System runs the rank's actors. By default all ranks in a process share one.
	System *actor.ActorSystem
}

func (c Config) forActor(joinTimeout time.Duration) rank.Config {
	return rank.Config{
		ID: c.ID, Rank: c.Rank, Size: c.Size, StartID: c.StartID,
		MinSize: c.MinSize, VacancyTimeout: c.VacancyTimeout, StuckTimeout: c.StuckTimeout,
		Handlers: c.Handlers, Proxy: c.Proxy, SplitShare: c.SplitShare, Host: c.Host,
		FailureTimeout: c.FailureTimeout, JoinTimeout: joinTimeout,
		MaxMessage: c.MaxMessage, MaxUnmatched: c.MaxUnmatched,
		Logger: c.Logger, Net: c.Net, Endpoint: c.Endpoint,
	}
}

// NewEndpoint returns an endpoint for several ranks of one job to share. They
// then use one port and one link to each other endpoint, and reach each other
// without a socket. It reads cfg's ID, Net, FailureTimeout and Logger. Close it
// after the last of those ranks.
func NewEndpoint(cfg Config) (*Endpoint, error) {
	return rank.NewEndpoint(cfg.forActor(0))
}
