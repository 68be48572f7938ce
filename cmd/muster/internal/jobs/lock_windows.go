package jobs

import (
	"io/fs"
	"os"
)

// private holds because each user has a temporary directory of their own.
func private(fs.FileInfo) bool { return true }

// hold has nothing to do: a file that is open cannot be removed.
func hold(*os.File) error { return nil }

func heldElseRemove(path string) bool { return os.Remove(path) != nil }
