//go:build !linux

package process

// AdoptOrphans does nothing: only Linux hands orphans to an ancestor.
func AdoptOrphans(func(string)) error { return nil }
