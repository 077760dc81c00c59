package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// A standing is how many times faster sonde did a job than a peer.
type standing struct {
	what  string
	ratio float64
}

func printHeader() {
	fmt.Println("| Job | Command | Library | Peer | Peer's time | Faster by | Goal | Peak MB: sonde / peer | Pause: sonde / peer |")
	fmt.Println("|---|--:|--:|---|--:|--:|--:|--:|--:|")
}

// row prints one comparison. A suite that measures in its own way calls it directly.
func (b *bench) row(job string, ours result, peer string, theirs result, goal float64) {
	var ratio, verdict string
	if theirs.wall > 0 {
		times := float64(theirs.wall) / float64(cmp.Or(ours.wall, ours.library))
		ratio = fmt.Sprintf("%.1fx", times)
		if b.standings = append(b.standings, standing{job + ", against " + peer, times}); goal > 0 {
			verdict = fmt.Sprintf("%gx", goal)
		}
		if times < goal {
			verdict += " **missed**"
		}
	}
	fmt.Printf("| %s | %s | %s | %s | %s | %s | %s | %s | %s |\n", job, duration(ours.wall), duration(ours.library), peer, duration(theirs.wall), ratio, verdict,
		pair(ours.peakKB, theirs.peakKB, func(kb int) string { return strconv.Itoa((kb + 512) / 1024) }),
		pair(ours.pause, theirs.pause, duration))
}

// printWorst lists the jobs to work on first.
func (b *bench) printWorst() {
	const shown = 10
	slices.SortStableFunc(b.standings, func(x, y standing) int { return cmp.Compare(x.ratio, y.ratio) })
	fmt.Println("\nThe worst ratios:")
	for _, s := range b.standings[:min(len(b.standings), shown)] {
		fmt.Printf("- %.1fx %s\n", s.ratio, s.what)
	}
}

// pair shows both sides of a measure.
func pair[T ~int | ~int64](ours, theirs T, show func(T) string) string {
	switch {
	case ours == 0:
		return ""
	case theirs == 0:
		return show(ours)
	}
	return show(ours) + " / " + show(theirs)
}

func duration(d time.Duration) string {
	switch {
	case d == 0:
		return ""
	case d < 0: // a difference that is lost in the noise
		return "-" + duration(-d)
	case d < 10*time.Microsecond:
		return fmt.Sprintf("%.1f µs", d.Seconds()*1e6)
	case d < time.Millisecond:
		return fmt.Sprintf("%.2f ms", d.Seconds()*1e3)
	case d < 100*time.Millisecond:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1e3)
	}
	return fmt.Sprintf("%d ms", d.Milliseconds())
}
