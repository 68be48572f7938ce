//go:build !amd64

package collective

import "github.com/muster/muster/messages"

func addVectors[T messages.Number](_, _, _ []T) int { return 0 }
