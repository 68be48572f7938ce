package checkpoint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// inventory is what one rank tells the others in a Restore: the fields of its memory
// and, from rank 0, the listing of Dir.
type inventory struct {
	Shares    []holding `json:",omitempty"`
	Abandoned name      `json:",omitzero"`
	Gaps      gaps      `json:",omitempty"`
	Loss      string    `json:",omitempty"`
	Stored    []stored  `json:",omitempty"`
}

// holding describes a share.
type holding struct {
	Label   label
	Lengths map[int]int // by part
}

func (s *share) describe() holding {
	h := holding{s.label, map[int]int{}}
	for part, data := range s.parts {
		h.Lengths[part] = len(data)
	}
	return h
}

func (s *Store) inventory() inventory {
	m := &s.memory
	inv := inventory{Abandoned: m.abandoned, Gaps: m.gaps, Loss: m.loss}
	for _, held := range m.shares {
		inv.Shares = append(inv.Shares, held.describe())
	}
	if l := s.listing; l != nil {
		inv.Stored, inv.Gaps = l.checkpoints, inv.Gaps.with(l.gaps...)
	}
	return inv
}

// candidate is a checkpoint that the group might restore.
type candidate struct {
	label
	inDir      bool     // Dir has its directory
	wholeInDir bool     // and a file for every part, which nobody has checked
	damage     []string // what is wrong with the files that load has tried

	// held says that some rank holds a part. Until then Step and the rest are unknown.
	held    bool
	lengths []int   // by part
	holders [][]int // by part
}

// add notes that a rank holds some parts.
func (c *candidate) add(rank int, h holding) {
	if !c.held {
		c.label, c.held = h.Label, true
		c.lengths, c.holders = make([]int, c.Parts), make([][]int, c.Parts)
	}
	for part, length := range h.Lengths {
		if h.Label == c.label && part >= 0 && part < c.Parts && length >= 0 { // or else it counts as missing
			c.lengths[part], c.holders[part] = length, append(c.holders[part], rank)
		}
	}
}

// missing returns the parts that no rank holds.
func (c *candidate) missing() (parts []int) {
	for part := range c.Parts {
		if !c.held || len(c.holders[part]) == 0 {
			parts = append(parts, part)
		}
	}
	return parts
}

// flaw says why the candidate cannot be restored, and is empty if the ranks hold every part.
func (c *candidate) flaw(d dir) string {
	if c.Parts == 0 {
		return fmt.Sprintf("%q has no parts", d.pathOf(c.Name))
	}
	missing := c.missing()
	if len(missing) == 0 {
		return ""
	}
	subject := c.Name.directory()
	if c.held {
		subject = fmt.Sprint("the checkpoint of step ", c.Step)
	}
	flaw := fmt.Sprintf("%s lacks %s of %d", subject, partsNamed(missing), c.Parts)
	if len(c.damage) > 0 {
		flaw += " (" + listOf(c.damage, "; ") + ")"
	}
	return flaw
}

// survey is what all ranks know together. Each works out the same one.
type survey struct {
	candidates []*candidate // newest first
	gaps       gaps
	// loss, unless empty, says what became of a Save that is no candidate any more.
	loss string
}

func newSurvey(all []inventory) survey {
	var s survey
	found, abandoned := map[name]*candidate{}, map[name]bool{}
	entry := func(l label) *candidate {
		found[l.Name] = cmp.Or(found[l.Name], &candidate{label: l})
		return found[l.Name]
	}
	for rank, inv := range all {
		s.gaps, s.loss = s.gaps.with(inv.Gaps...), cmp.Or(s.loss, plain(inv.Loss))
		abandoned[inv.Abandoned] = true
		for _, h := range inv.Shares {
			if h.Label.plausible() {
				entry(h.Label).add(rank, h)
			}
		}
		for _, files := range inv.Stored {
			if files.plausible() {
				c := entry(files.label)
				c.inDir, c.wholeInDir = true, files.seemsWhole()
			}
		}
	}
	for _, n := range slices.Backward(slices.SortedFunc(maps.Keys(found), name.compare)) {
		switch c := found[n]; {
		case abandoned[n]:
		case !s.gaps.has(n.Seq):
			s.candidates = append(s.candidates, c)
		case c.inDir:
			s.loss = cmp.Or(s.loss, "an earlier Restore passed over "+n.directory())
		}
	}
	return s
}
