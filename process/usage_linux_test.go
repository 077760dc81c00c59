package process

import "testing"

func TestOnlyRecentUserTimeAllowsAStop(t *testing.T) {
	for name, c := range map[string]struct {
		totals []ticks
		want   verdict
	}{
		"a past in user code is no evidence":   {[]ticks{{9000, 0}}, undecided},
		"a spinner":                            {[]ticks{{9000, 0}, {9001, 0}}, inUserCode},
		"a spinner that has begun a long call": {[]ticks{{9000, 0}, {9000, 8}}, inKernel},
		"one user tick of a bulk copier":       {[]ticks{{5, 900}, {6, 900}}, undecided},
		"a bulk copier that now spins":         {[]ticks{{5, 900}, {7, 900}}, inUserCode},
		"a server that makes short calls":      {[]ticks{{300, 700}, {303, 707}}, inUserCode},
		"old evidence fades":                   {[]ticks{{0, 0}, {100, 0}, {100, 8}}, inKernel},
		"a spinner that may have begun one":    {[]ticks{{0, 0}, {100, 0}, {100, 4}}, undecided},
	} {
		var u usage
		var got verdict
		for _, total := range c.totals {
			got = u.observe(1, total)
		}
		if got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
