package ptrace

import (
	"testing"
	"time"
)

func TestASleepIsTimedByTheClockThatItBeganOn(t *testing.T) {
	const uptime, drift, ago = time.Hour, 880 * time.Millisecond, 2 * time.Second
	now := time.Now()
	zeros := map[int]time.Time{0: now.Add(-uptime), 1: now.Add(-uptime - drift)}
	on0, on1 := uptime-ago, uptime+drift-ago
	for name, c := range map[string]struct {
		sleep
		want time.Duration
	}{
		"on the slower clock":    {sleep{began: on0, weighed: on0, processor: 0}, ago},
		"on the faster clock":    {sleep{began: on1, weighed: on1, processor: 1}, ago},
		"moved from the faster":  {sleep{began: on1, weighed: on0 + time.Millisecond, processor: 0}, ago},
		"moved from the slower":  {sleep{began: on0, weighed: on1 + time.Millisecond, processor: 1}, ago},
		"with nothing to say so": {sleep{began: on1, processor: 1}, ago - drift},
	} {
		if got := now.Sub(c.start(zeros, now)); got != c.want {
			t.Errorf("%s: it began %v ago, want %v", name, got, c.want)
		}
	}
}
