package collective

import "github.com/muster/muster/internal/board"

// LabelOf returns what the other ranks must post in the collective under way.
func LabelOf(x *Exchange) board.Label { return x.label }
