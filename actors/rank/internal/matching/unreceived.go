package matching

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
)

// maxListed bounds the senders and tags in an ErrUnreceived.
const maxListed = 8

// Unreceived returns the error for a group's unexpected messages, if it has any.
func (m *Matcher) Unreceived(g *groups.Group) *messages.Error {
	var order []Key
	counts, total := map[Key]int{}, 0
	var senders []int
	for v := range g.Views() {
		box := m.views[v]
		if box == nil {
			continue
		}
		for entry := range box.unexpected.All() {
			key := Key{From: entry.Value.in.From.Seat, Tag: entry.Key.Tag}
			if total++; counts[key] == 0 && len(order) < maxListed {
				order = append(order, key)
			}
			if slices.Contains(order, key) {
				counts[key]++
			}
			if len(senders) == 0 || senders[len(senders)-1] != key.From {
				senders = append(senders, key.From)
			}
		}
	}
	if total == 0 {
		return nil
	}
	var parts []string
	rest := total
	for _, key := range order {
		parts = append(parts, fmt.Sprintf("%d from rank %d with tag %d", counts[key], key.From, key.Tag))
		rest -= counts[key]
	}
	if rest > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", rest))
	}
	return fault.New(messages.ErrUnreceived, ranges.Of(senders...).Ranks(), "messages were never received: %s", strings.Join(parts, ", "))
}
