package profile

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A Change is a function in two profiles. Functions pair by name alone, since a new build is often at another path.
type Change struct {
	// Function is as in the later profile, if that has it.
	Function
	// Time and BaseTime are spent in the function itself; the totals include what it calls.
	Time, BaseTime, TotalTime, BaseTotalTime time.Duration
	// Noise says that sampling alone could have made the change in its own time.
	Noise bool
}

// Growth returns how much more time the function takes itself.
func (c *Change) Growth() time.Duration { return c.Time - c.BaseTime }

// Compare returns the functions of both profiles, the largest change in their own time first.
func Compare(base, p *Profile) []Change {
	var changes []Change
	byName := map[string]int{}
	for _, f := range p.functions(true) {
		byName[f.Name] = len(changes)
		changes = append(changes, Change{Function: f, Time: p.Time(f.Self), TotalTime: p.Time(f.Total)})
	}
	for _, f := range base.functions(true) {
		i, known := byName[f.Name]
		if !known {
			i, changes = len(changes), append(changes, Change{Function: Function{Name: f.Name, Runtime: f.Runtime, Module: f.Module}})
		}
		changes[i].BaseTime, changes[i].BaseTotalTime = base.Time(f.Self), base.Time(f.Total)
	}
	for i := range changes {
		// A count of samples varies by its square root.
		const deviations = 3
		c := &changes[i]
		variance := c.Time.Seconds()*p.Period.Seconds() + c.BaseTime.Seconds()*base.Period.Seconds()
		c.Noise = c.Growth().Abs().Seconds() <= deviations*math.Sqrt(variance)
	}
	slices.SortStableFunc(changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(b.Growth().Abs(), a.Growth().Abs()), cmp.Compare((b.TotalTime-b.BaseTotalTime).Abs(), (a.TotalTime-a.BaseTotalTime).Abs()))
	})
	return changes
}
