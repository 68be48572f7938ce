// Package messages holds what muster's actors accept and emit, and the types
// that every other package shares. All messages travel by value.
//
// Send a request to a rank actor with Context.Request. The actor answers the
// sender exactly once, with a [Reply] that repeats the request's ID. A buffer
// in a request belongs to the actor until that answer.
package messages
