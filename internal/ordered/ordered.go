// Package ordered visits maps in a fixed order. Go's own order is random, and where it
// would decide which frame or answer goes first, a simulated run could not be repeated.
package ordered

import (
	"cmp"
	"iter"
	"maps"
	"slices"
)

// All yields a map's entries in the order of their keys.
func All[K cmp.Ordered, V any](m map[K]V) iter.Seq2[K, V] {
	return By(m, func(key K) K { return key })
}

// By yields a map's entries in the order of their places. As with range, an entry that
// is deleted meanwhile is left out. So is one that is added.
func By[K comparable, V any, P cmp.Ordered](m map[K]V, place func(K) P) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		if len(m) == 0 {
			return
		}
		for _, key := range slices.SortedFunc(maps.Keys(m), func(a, b K) int { return cmp.Compare(place(a), place(b)) }) {
			if value, present := m[key]; present && !yield(key, value) {
				return
			}
		}
	}
}

// Values returns a map's values in the order of their keys.
func Values[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, value := range All(m) {
		values = append(values, value)
	}
	return values
}
