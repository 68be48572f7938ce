package mailbox

import (
	"go/token"
	"reflect"
	"strings"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

var module = strings.TrimSuffix(reflect.TypeFor[messages.Reply]().PkgPath(), "messages")

// exported reports whether a message is of one of muster's public types, and
// returns it by value if it is a pointer to one.
func exported(message any) (any, bool) {
	value := reflect.Indirect(reflect.ValueOf(message))
	if value.Kind() != reflect.Struct {
		return message, false
	}
	path, ours := strings.CutPrefix(value.Type().PkgPath(), module)
	if !ours || path != "messages" && path != "actors/proxy" || !token.IsExported(value.Type().Name()) {
		return message, false
	}
	return value.Interface(), true
}

// Answerable reports whether a message that its actor cannot understand deserves
// an error in return. An answer gets none, or two actors could go on for ever. Nor
// does a sender in another process, which muster's messages cannot reach.
func (o *Outbox) Answerable(sender *actor.PID, message any) bool {
	switch message.(type) {
	case messages.Reply, *actor.DeadLetterResponse, actor.SystemMessage, actor.AutoReceiveMessage, actor.AutoRespond:
		return false
	}
	_, found := Local(o.ctx.ActorSystem(), sender)
	return found
}

// Refuse answers a message that the actor, of the given kind, cannot understand.
// The answer is a messages.Reply, with the message's ID if it has one.
func (o *Outbox) Refuse(kind string, sender *actor.PID, message any) {
	if !o.Answerable(sender, message) {
		return
	}
	reply := messages.Reply{Err: fault.Invalid("a %s actor does not understand %T", kind, message)}
	if _, public := exported(message); public {
		if id := reflect.Indirect(reflect.ValueOf(message)).FieldByName("ID"); id.IsValid() {
			reply.ID, _ = id.Interface().(messages.RequestID)
		}
	}
	o.Send(sender, reply)
}

// Local returns the process behind a PID, if it runs in this system.
func Local(system *actor.ActorSystem, pid *actor.PID) (actor.Process, bool) {
	const beforeRemote = "nonhost" // a system's address until it listens
	if pid == nil || pid.Address != beforeRemote && pid.Address != system.Address() {
		return nil, false
	}
	return system.ProcessRegistry.GetLocal(pid.Id)
}
