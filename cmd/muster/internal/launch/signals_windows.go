package launch

import "os"

var warnings []os.Signal
