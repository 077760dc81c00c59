package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/stack"
)

func threadName(t *stack.Thread) string {
	if t.NSTID != t.TID && t.NSTID != 0 {
		return Safe(t.Label()) + fmt.Sprintf(" (%d in its namespace)", t.NSTID)
	}
	return Safe(t.Label())
}

func shortDuration(d time.Duration) string {
	switch {
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.2f ms", milliseconds(d))
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

// held words a lock that each of a group's threads holds: one each, unless it is a group of one.
func held(l stack.Lock, single bool) string {
	if !single {
		l.Addr, l.Name = 0, ""
	}
	return Safe(l.What())
}

// wait words what a group's threads wait for, as far as that is the same for all.
func (p *stackPrinter) wait(threads []*stack.Thread) string {
	first := threads[0].WaitingOn
	l := *first
	if slices.ContainsFunc(threads, func(t *stack.Thread) bool { return t.WaitingOn != first && t.WaitingOn.Shared() != l.Shared() }) {
		l = kindOfWait(l)
	} else if slices.ContainsFunc(threads, func(t *stack.Thread) bool { return t.WaitingOn != first && *t.WaitingOn != l }) {
		l = l.Shared()
	}
	owner := l.OwnerName
	if l.OwnerPID != 0 {
		owner = l.OtherOwner()
	} else if t := p.byTID[l.Owner]; t != nil {
		owner = t.Label()
	}
	var notes []string
	if l.HasFD {
		notes = append(notes, fmt.Sprint("fd ", l.FD))
	}
	if detail := cmp.Or(l.Detail, l.State); detail != "" {
		notes = append(notes, detail)
	}
	if l.Timed {
		notes = append(notes, "with a timeout")
	}
	text := p.yellow("waits " + Safe(l.Wait(owner)))
	if len(notes) > 0 {
		text += "  " + p.dim("("+Safe(strings.Join(notes, "; "))+")")
	}
	return text
}

// doing words the state that a group's threads share.
func doing(t *stack.Thread) (words []string) {
	state := string(t.State)
	if t.Syscall != nil {
		state += " in " + t.Syscall.Name
	}
	if t.WaitChannel != "" {
		state += " (at " + Safe(t.WaitChannel) + " in the kernel)"
	}
	if t.Virtual {
		words = append(words, "virtual")
	}
	if t.Daemon {
		words = append(words, "daemon")
	}
	return slices.DeleteFunc(append(words, Safe(t.ManagedState), strings.TrimSpace(state)), func(word string) bool { return word == "" })
}

func (p *stackPrinter) group(threads []*stack.Thread, looks int) {
	t, single := threads[0], len(threads) == 1
	var cpu, since time.Duration
	for _, member := range threads {
		cpu, since = cpu+member.CPU, since+member.CPUSince
	}
	words := doing(t)
	if cpu > 0 {
		words = append(words, "CPU "+shortDuration(cpu))
	}
	if looks > 1 && since > 0 {
		words = append(words, shortDuration(since)+" of it since the first look")
	}
	switch {
	case t.Progress == stack.Working:
		words = append(words, "working")
	case t.Progress == stack.Spinning:
		words = append(words, p.yellow("spinning in place"))
	case t.Progress == stack.NoProgress:
		words = append(words, p.yellow("never ran"))
	case t.Unmoved:
		words = append(words, p.yellow("did not move"))
	}
	title := "Thread " + threadName(t)
	if !single {
		title = Plural(len(threads), noun(t))
	} else if isUnmounted(t) && t.Name == "" {
		title = strings.ToUpper(t.Task.Kind[:1]) + threadName(t)[1:]
	} else if isUnmounted(t) {
		title = "Task " + threadName(t)
	}
	fmt.Fprintf(p, "\n%s\n", strings.TrimSuffix(p.bold(title)+": "+strings.Join(words, ", "), ": "))
	if !single {
		p.members(threads)
	}
	p.labels(threads)
	if t.Exception != "" {
		fmt.Fprintf(p, "  %s\n", p.red("throws "+Safe(p.Secrets.Text(t.Exception))))
	}
	if t.WaitingOn != nil {
		fmt.Fprintf(p, "  %s\n", p.wait(threads))
	}
	for _, lock := range t.Holds {
		inFrame := slices.ContainsFunc(p.framesOf(t), func(f *stack.Frame) bool {
			return slices.ContainsFunc(f.Holds, func(l stack.Lock) bool { return l.Addr == lock.Addr })
		})
		if !inFrame {
			fmt.Fprintf(p, "  holds %s\n", held(lock, single))
		}
	}
	p.frames(threads)
	if t.Truncated != "" {
		fmt.Fprintf(p, "  %s\n", p.yellow("the walk stopped: "+Safe(t.Truncated)))
	}
	p.creator(threads)
	p.awaiters(threads)
}

// members names a group's busiest threads.
func (p *stackPrinter) members(threads []*stack.Thread) {
	const most = 4
	busiest := slices.Clone(threads[:min(len(threads), most)])
	for _, t := range threads[len(busiest):] {
		if t.CPU >= time.Millisecond {
			busiest = append(busiest, t)
		}
	}
	slices.SortStableFunc(busiest, func(a, b *stack.Thread) int { return cmp.Compare(b.CPU.Milliseconds(), a.CPU.Milliseconds()) })
	var names []string
	for _, t := range busiest[:min(len(busiest), most)] {
		name := threadName(t)
		if t.CPU >= time.Millisecond {
			name += " (" + shortDuration(t.CPU) + ")"
		}
		names = append(names, name)
	}
	if len(threads) > most {
		names = append(names, fmt.Sprintf("and %d more", len(threads)-most))
	}
	fmt.Fprintf(p, "  %s\n", p.dim(strings.Join(names, ", ")))
}
