package heap

import (
	"cmp"
	"slices"
	"strings"
)

// Compare sets how much each of r's owners and classes has grown since an earlier
// report, adds those that are gone, and sorts by growth. An owner is known by its class and path.
func (r *Report) Compare(earlier *Report) {
	r.Compared, r.Growth = true, int64(r.Bytes-earlier.Bytes)

	classes := map[string]uint64{}
	for _, c := range earlier.Classes {
		classes[c.Name] = c.Bytes
	}
	for i := range r.Classes {
		c := &r.Classes[i]
		c.Growth = int64(c.Bytes - classes[c.Name])
		delete(classes, c.Name)
	}
	for _, c := range earlier.Classes {
		if classes[c.Name] > 0 {
			r.Classes = append(r.Classes, ClassTotal{Name: c.Name, Growth: -int64(c.Bytes)})
		}
	}
	slices.SortStableFunc(r.Classes, func(a, b ClassTotal) int { return cmp.Compare(b.Growth, a.Growth) })

	owners := map[string][]Owner{}
	for _, o := range earlier.Owners {
		owners[o.key()] = append(owners[o.key()], o)
	}
	for i := range r.Owners {
		o := &r.Owners[i]
		before := owners[o.key()]
		o.Growth, o.New = int64(o.Retained), len(before) == 0
		if !o.New {
			o.Growth, owners[o.key()] = o.Growth-int64(before[0].Retained), before[1:]
			if o.Entries != nil && before[0].Entries != nil {
				o.EntriesGrowth = new(int64(*o.Entries - *before[0].Entries))
			}
		}
	}
	for _, o := range earlier.Owners {
		for _, gone := range owners[o.key()] {
			r.Owners = append(r.Owners, Owner{Class: gone.Class, Path: gone.Path, Growth: -int64(gone.Retained)})
		}
		delete(owners, o.key())
	}
	slices.SortStableFunc(r.Owners, func(a, b Owner) int { return cmp.Compare(b.Growth, a.Growth) })
}

// key leaves out of a path what chance decides: the number of a thread, and how far along a list it went.
func (o *Owner) key() string {
	var steps []string
	for _, step := range o.Path {
		step, _, _ = strings.Cut(step, " × ")
		if !strings.HasPrefix(step, "static ") {
			step = withoutNumbers(step)
		}
		steps = append(steps, step)
	}
	return o.Class + "\x00" + strings.Join(steps, "\x00")
}
