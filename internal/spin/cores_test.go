package spin

import "testing"

func TestCoresAreCountedFromTheKernelsList(t *testing.T) {
	for list, want := range map[string]int{"0\n": 1, "0-63\n": 64, "0-3,8,10-11\n": 7, "": 1} {
		if got := countCores(list); got != want {
			t.Errorf("%q has %d cores, want %d", list, got, want)
		}
	}
}
