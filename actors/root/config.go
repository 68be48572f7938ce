package root

import (
	"github.com/rs/zerolog"

	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

// Config describes a root. Fields mean what they do in muster.RootConfig.
type Config struct {
	Listen string
	ID     messages.ID
	Logger zerolog.Logger
	Net    netio.Settings
	// Encrypt makes the job's ID an encrypted one.
	Encrypt bool
	// LastEpoch is the last one that an earlier root of the job formed. Ranks
	// that were in it say so themselves; this is for when all of them are new.
	LastEpoch uint64
}
