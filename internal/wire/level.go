package wire

// Level is a protocol level: all that two processes must agree on beyond the
// format of frames, such as which collectives exist and their schedules. A process
// speaks every level up to its own, and an epoch runs at the lowest of its members.
type Level uint32

const (
	// FirstLevel is that of the first release, which states none.
	FirstLevel Level = 1
	// OwnLevel is that of this code.
	OwnLevel Level = 2
)

// LevelOf reads the level field of a message.
func LevelOf(field uint32) Level { return max(Level(field), FirstLevel) }
