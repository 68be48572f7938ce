package fault

import (
	"fmt"
	"strings"
)

// Unmatched is what a waiting receive says of the messages beside it that have other
// tags, as a clause to append. It is empty if there are none.
func Unmatched(tags []int) string {
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(tags), "[]"), " ", ", ")
	switch len(tags) {
	case 0:
		return ""
	case 1:
		return ", but a message with tag " + list + " is unmatched"
	}
	return ", but messages with tags " + list + " are unmatched"
}
