// Package muster gives Go programs process groups: N processes, or N
// goroutines, that know only an [ID], their rank and the group's size find each
// other, exchange tagged messages, run collectives, and learn at once when one
// of them fails, and which.
//
// [FromEnv] reads what a launcher has set. [Join] returns a [Group], and [Run]
// keeps a function running in one while failed ranks are replaced or, with
// [Config.MinSize], left out. Package checkpoint keeps their data.
//
// A seat is a number from 0 to Config.Size-1 that a process keeps for as long as
// it is a member. A rank is a member's number in one group, from 0 to
// [Group.Size]-1. In the world group the two are equal unless a seat is vacant.
//
// Each call here becomes a message to a rank actor. Programs that have their
// own protoactor system can spawn those actors themselves: see the packages
// under actors/ and the package messages.
package muster
