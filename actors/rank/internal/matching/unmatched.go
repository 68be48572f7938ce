package matching

import (
	"slices"

	"github.com/muster/muster/messages"
)

const (
	// backlog is how many unexpected messages show that a rank is behind its senders.
	backlog = 32
	// maxTags bounds the tags that a waiting receive mentions.
	maxTags = 4
)

// HasBacklog reports whether many messages wait for a receive.
func (m *Matcher) HasBacklog() bool {
	count := 0
	for _, box := range m.views {
		for range box.unexpected.All() {
			if count++; count == backlog {
				return true
			}
		}
	}
	return false
}

// UnmatchedTags returns those of the earliest messages that the receive would have taken
// but for its own tag, which is likely to be a mistake.
func (r *receive) UnmatchedTags() (tags []int) {
	if r.matched != nil {
		return nil
	}
	key := Key{From: r.entry.Key.From, Tag: messages.AnyTag}
	first := r.box.unexpected.First(key)
	for e, seen := first, 0; e != nil && seen < backlog && len(tags) < maxTags; seen++ {
		if !slices.Contains(tags, e.Key.Tag) {
			tags = append(tags, e.Key.Tag)
		}
		if e = e.rings[key.shape()].next; e == first {
			break
		}
	}
	return tags
}
