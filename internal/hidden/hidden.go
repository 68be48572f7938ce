// Package hidden lets a public type carry a value that only muster's own packages reach.
package hidden

// Holder gives a value, and no exported name, to the type that embeds it under an
// unexported alias.
type Holder[T any] struct{ held T }

func (h *Holder[T]) hidden() *T { return &h.held }

// In returns the value inside a type that embeds a Holder.
func In[T any](holder interface{ hidden() *T }) *T { return holder.hidden() }
