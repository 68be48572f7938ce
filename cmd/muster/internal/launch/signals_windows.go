package launch

import "os"

var passedOn []os.Signal
