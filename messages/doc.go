// Package messages holds what muster's actors accept and emit, and the types
// that every other package shares. All messages travel by value.
//
// Send a request to a rank actor with Context.Request. The actor answers the
// sender exactly once, with a [Reply] that repeats the request's ID. A buffer
// in a request belongs to the actor until that answer.
//
// The collectives that carry [Numbers] or [Parts] check that all ranks give one
// type of number. Read what they put in a Reply with [ValuesOf].
package messages
