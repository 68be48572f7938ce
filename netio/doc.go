// Package netio is muster's socket layer. It chooses addresses by NCCL's rules,
// dials, listens, has both ends of a connection prove the job's secret, and encrypts
// the connection if the job's ID says so.
//
// Most programs need only [Settings], which ranks and roots take, and perhaps a
// [Transport] of their own. Those actors get every connection from an [Endpoint],
// and a program can use one in the same way, under an ID of its own, for
// authenticated connections that carry its own protocol.
package netio
