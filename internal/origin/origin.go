// Package origin lets a job's ID remember what the environment said about it. An
// ID travels wherever a program copies its Config, and holds its Origin where
// only hidden.In finds it.
package origin

// Origin is what is known of an ID besides its address and secret. No token holds it.
type Origin struct {
	// Job is the launcher's name for the job, such as "Slurm step 500.64". Two
	// processes whose jobs have different names refuse each other.
	Job string
	// Implied names the variables that the address was worked out from. It is
	// empty if the user chose the address.
	Implied string
	// FallbackPort is where the root listens if another program has the implied port.
	// It is 0 if the root then fails.
	FallbackPort int
}
