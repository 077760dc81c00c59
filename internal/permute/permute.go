// Package permute reorders large records in place, after their small keys were sorted.
package permute

// Apply moves the record at *source(i) to i, for each i. It uses the indexes up.
func Apply[T any](records []T, source func(i int) *int) {
	for i := range records {
		for at := i; *source(at) != at; {
			from := *source(at)
			if *source(at) = at; from != i {
				records[at], records[from], at = records[from], records[at], from
			}
		}
	}
}
