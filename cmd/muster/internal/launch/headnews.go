package launch

import "github.com/muster/muster/cmd/muster/internal/history"

// These are how a head tells of its job. They need its lock.

// announce prints lines here and at every worker.
func (h *head) announce(lines ...string) {
	h.say(lines...)
	for _, m := range h.fleet.machines {
		m.note(lines...)
	}
}

// notify announces a line that no other event of the history stands for.
func (h *head) notify(line string) {
	h.announce(line)
	h.publish(history.Event{Kind: history.Notice, Text: line})
}

// sayHere is notify for what does not concern the workers.
func (h *head) sayHere(line string) {
	h.say(line)
	h.records.Record(history.Event{Kind: history.Notice, Text: line})
}

func (h *head) publish(e history.Event) {
	h.records.Publish(e)
	for _, m := range h.fleet.machines {
		if m.history != nil {
			m.touch()
		}
	}
}

// beginStory goes on from what the workers remember of the job.
func (h *head) beginStory() {
	t := h.terms
	h.story = chronicle{publish: h.publish, maxRestarts: t.MaxRestarts, epoch: h.memory.Epoch, size: h.nodes.Max * t.Ranks}
	if t.Restart != restartNever {
		h.story.restarts = h.memory.Charged
	}
	if !t.pooled() && len(h.fleet.roster) > 0 {
		h.story.size = len(h.fleet.roster) * t.Ranks
	}
	h.story.begin()
}
