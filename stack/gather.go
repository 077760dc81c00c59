package stack

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// This file finds the places where tasks gather without waiting for one thing.

// leakCrowd is how many tasks must each wait on a Leaky thing of their own, in one place, to stand out.
const leakCrowd = 100

// A taskPlace is where tasks are in the program's own code, and where they were started.
type taskPlace struct {
	function, creator string
	line, creatorLine int
}

// byPlace groups the tasks that are in the program's own code.
func byPlace(threads []*Thread) map[taskPlace][]*Thread {
	groups := map[taskPlace][]*Thread{}
	for _, t := range threads {
		if f := t.OwnFrame(); t.Task != nil && f != nil {
			place := taskPlace{function: f.Function, line: f.Line}
			if by := t.Task.CreatedBy; by != nil {
				place.creator, place.creatorLine = by.Function, by.Line
			}
			groups[place] = append(groups[place], t)
		}
	}
	return groups
}

func inOrder(groups map[taskPlace][]*Thread) []taskPlace {
	return slices.SortedFunc(maps.Keys(groups), func(a, b taskPlace) int { return cmp.Compare(groups[a][0].Task.ID, groups[b][0].Task.ID) })
}

// addLeaks reports the crowds among waiters that are in no queue.
func (d *Dump) addLeaks(scattered []*Thread) {
	groups := byPlace(scattered)
	for _, place := range inOrder(groups) {
		if tasks := groups[place]; len(tasks) >= leakCrowd {
			lock := *tasks[0].WaitingOn
			lock.Thing = "a separate " + lock.Class
			text := subject(tasks, "", "each wait") + tasks[0].Where() + " " + lock.Wait("") + createdAt(tasks)
			d.Findings = append(d.Findings, Finding{Kind: Leak, Threads: idsOf(tasks), Text: text})
		}
	}
}

// followCounts keeps track of the places whose tasks have not become fewer in any look.
func (d *Dump) followCounts(previous *Dump) {
	before := byPlace(previous.Threads)
	d.rising = map[taskPlace]int{}
	for place, tasks := range byPlace(d.Threads) {
		first, neverFell := previous.rising[place]
		if previous.Looks == 1 || len(before[place]) == 0 {
			first, neverFell = len(before[place]), true
		}
		if neverFell && len(tasks) >= len(before[place]) {
			d.rising[place] = first
		}
	}
}

// addGrowth reports those that have gained a crowd.
func (d *Dump) addGrowth() {
	if len(d.rising) == 0 {
		return
	}
	groups := byPlace(d.Threads)
	for _, place := range inOrder(groups) {
		tasks := groups[place]
		if first, rising := d.rising[place]; rising && len(tasks)-first >= crowd {
			text := fmt.Sprintf("The %s%s grew from %s to %s in %d looks", tasks[0].Task.Plural(), tasks[0].Where(), count(first), count(len(tasks)), d.Looks)
			d.Findings = append(d.Findings, Finding{Kind: Growing, Threads: idsOf(tasks), Text: text + createdAt(tasks)})
		}
	}
}
