// Package wire holds the protobuf messages of muster's wire protocol. Fields are
// only ever added. Programs that use muster have no need of it.
package wire
