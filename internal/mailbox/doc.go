// Package mailbox is the boundary between muster's actors and their users' code.
//
// The actor that a user spawns is a front. It has the user's dispatcher, mailbox
// and middleware, and passes requests on to its only child, the core, which does
// the work:
//
//	request ─► gate ─► user's mailbox ─► middleware ─► front ─► core ◄─ frames, alarms
//	reply   ◄─ a queue for each receiver ◄─ middleware ◄─ outbox ◄─┘
//
// Frames and alarms go straight to the core, and the core never waits for its
// outbox, so nothing of the user's can delay a heartbeat. The blocking API has no
// options to honour, and spawns a core with no front: see [Direct].
package mailbox

import "github.com/asynkron/protoactor-go/actor"

// Poisoned arrives in place of a PoisonPill. The actor stops when it is ready.
type Poisoned struct{}

// Bounce answers a request that its actor will never see. It may block.
type Bounce func(system *actor.ActorSystem, sender *actor.PID, message any)

// Prompt is a process whose SendUserMessage never blocks, so that an outbox calls
// it directly. Its name must never be reused.
type Prompt interface {
	actor.Process
	NeverBlocks()
}
