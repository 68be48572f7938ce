package history

import "os"

func tryLock(*os.File) (locked, busy bool) { return false, false }
