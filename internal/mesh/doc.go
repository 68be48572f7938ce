// Package mesh connects muster's actors. An [Endpoint] has one listening port
// and at most one authenticated [Link] to each other endpoint, opened on first
// use and kept. Actors attach a [Port] to it and get frames as events. The
// connections come from netio, and the package knows nothing of groups.
package mesh
