package mailbox

import "github.com/asynkron/protoactor-go/actor"

// sending is a message on its way from an outbox through the user's sender
// middleware, and the context that the middleware gets. The actor is meanwhile
// busy with other messages, which this context therefore does not show.
type sending struct {
	actor.SenderContext
	outbox  *Outbox
	message any
	passed  bool
}

func (*sending) Message() any                               { return nil }
func (*sending) MessageHeader() actor.ReadonlyMessageHeader { return actor.EmptyMessageHeader }
func (*sending) Sender() *actor.PID                         { return nil }

// throughMiddleware sends a message even if the middleware panics, and then has the
// actor fail, as it would have if the middleware ran in its Receive.
func (o *Outbox) throughMiddleware(to *actor.PID, envelope *actor.MessageEnvelope) {
	s := &sending{outbox: o, message: envelope.Message}
	defer func() {
		if reason := recover(); reason != nil {
			if !s.passed {
				o.deliver(to, envelope)
			}
			o.lanes.add(o.ctx.Self().Id, func() { o.gate.SendUserMessage(nil, senderPanic{reason}) })
		}
	}()
	o.ctx.RequestWithCustomSender(to, s, envelope.Sender)
}

// beforeMiddleware is the outermost sender middleware.
func beforeMiddleware(next actor.SenderFunc) actor.SenderFunc {
	return func(ctx actor.SenderContext, to *actor.PID, envelope *actor.MessageEnvelope) {
		if s, ok := envelope.Message.(*sending); ok {
			s.SenderContext, envelope.Message = ctx, s.message
			ctx = s
		}
		next(ctx, to, envelope)
	}
}

// afterMiddleware is the innermost sender middleware. It leaves the last step, which
// a full mailbox blocks, to the receiver's own lane.
func afterMiddleware(next actor.SenderFunc) actor.SenderFunc {
	return func(ctx actor.SenderContext, to *actor.PID, envelope *actor.MessageEnvelope) {
		if s, ok := ctx.(*sending); ok {
			s.passed = true
			s.outbox.deliver(to, envelope)
		} else {
			next(ctx, to, envelope)
		}
	}
}
