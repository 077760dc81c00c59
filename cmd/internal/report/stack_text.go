package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/secret"
	"github.com/sonde-tools/sonde/stack"
)

// A StackView says how stacks are shown as text.
type StackView struct {
	Style
	// Full shows each thread by itself, with every frame, address and path.
	Full    bool
	Secrets secret.Policy
}

type stackPrinter struct {
	*bufio.Writer
	StackView
	byID map[stack.ID]*stack.Thread
}

// StacksText writes dumps for a person.
func StacksText(w io.Writer, dumps []*stack.Dump, view StackView) error {
	p := &stackPrinter{Writer: bufio.NewWriter(w), StackView: view}
	for i, d := range dumps {
		if i > 0 {
			p.WriteString("\n")
		}
		p.dump(d)
	}
	return p.Flush()
}

// threadsText writes threads that belong to no dump, each by itself.
func threadsText(w io.Writer, threads []*stack.Thread, view StackView) error {
	p := &stackPrinter{Writer: bufio.NewWriter(w), StackView: view}
	for _, t := range threads {
		p.group([]*stack.Thread{t}, 1)
	}
	return p.Flush()
}

func (p *stackPrinter) dump(d *stack.Dump) {
	p.byID = map[stack.ID]*stack.Thread{}
	unmoved := 0
	for _, t := range d.Threads {
		p.byID[t.ID] = t
		if t.Unmoved {
			unmoved++
		}
	}
	widest := 200
	if p.Full {
		widest = 0
	}
	fmt.Fprintf(p, "%s %s\n", p.bold(fmt.Sprintf("Process %d:", d.Target.PID)), commandLine(p.Secrets.Args(d.Target.Command), widest))
	summary := Plural(len(d.Threads), "thread")
	switch {
	case d.Target.Core != "":
		summary += ", from the " + d.Target.Arch.Name + " core " + Safe(d.Target.Core)
	case d.Pause == 0:
		summary += ", none of them stopped for this"
	default:
		summary += ", stopped for at most " + shortDuration(d.Pause)
	}
	if d.Looks > 1 {
		summary += fmt.Sprintf("; %d did not move in %d looks", unmoved, d.Looks)
	}
	fmt.Fprintln(p, summary)
	if len(d.Threads) > 0 && d.Threads[0].Signal != nil {
		t := d.Threads[0]
		crash := fmt.Sprintf("Crash: thread %s got %s", threadName(t), t.Signal.Name)
		if t.Signal.Fault {
			crash += " at " + t.Signal.Addr.String()
		}
		if t.Signal.Cause != "" {
			crash += " (" + t.Signal.Cause + ")"
		}
		fmt.Fprintf(p, "\n%s\n", p.red(crash))
	}
	for _, cycle := range d.Cycles {
		fmt.Fprintf(p, "\n%s\n", p.red("Deadlock:"))
		for _, t := range cycle {
			fmt.Fprintf(p, "  %s waits for %s\n", threadName(t), p.lock(*t.WaitingOn, true, true))
		}
	}
	for _, group := range groupThreads(d, p.Full) {
		p.group(group, d.Looks)
	}
}

func threadName(t *stack.Thread) string {
	var words []string
	if t.TID != 0 {
		words = append(words, strconv.Itoa(t.TID))
	}
	if t.Name != "" || t.TID == 0 {
		words = append(words, `"`+Safe(t.Name)+`"`)
	}
	if t.NSTID != t.TID && t.NSTID != 0 {
		words = append(words, fmt.Sprintf("(%d in its namespace)", t.NSTID))
	}
	return strings.Join(words, " ")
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

func (p *stackPrinter) lock(l stack.Lock, withAddr, withOwner bool) string {
	text := Safe(cmp.Or(l.Class, "a lock"))
	if withAddr && l.Addr != 0 {
		text += " " + l.Addr.String()
	}
	switch owner := p.byID[l.OwnerID]; {
	case !withOwner:
	case owner != nil:
		text += ", held by " + threadName(owner)
	case l.OwnerName != "":
		text += ", held by " + Safe(l.OwnerName)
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
	if t.Unmoved {
		words = append(words, p.yellow("did not move"))
	}
	title := "Thread " + threadName(t)
	if !single {
		title = Plural(len(threads), "thread")
	}
	fmt.Fprintf(p, "\n%s\n", strings.TrimSuffix(p.bold(title)+": "+strings.Join(words, ", "), ": "))
	if !single {
		p.members(threads)
	}
	if t.Exception != "" {
		fmt.Fprintf(p, "  %s\n", p.red("throws "+Safe(p.Secrets.Text(t.Exception))))
	}
	if t.WaitingOn != nil {
		oneLock := !slices.ContainsFunc(threads, func(other *stack.Thread) bool { return other.WaitingOn == nil || *other.WaitingOn != *t.WaitingOn })
		fmt.Fprintf(p, "  %s\n", p.yellow("waits for "+p.lock(*t.WaitingOn, oneLock, true)))
	}
	for _, held := range t.Holds {
		inFrame := slices.ContainsFunc(t.Frames, func(f stack.Frame) bool {
			return slices.ContainsFunc(f.Holds, func(l stack.Lock) bool { return l.Addr == held.Addr })
		})
		if !inFrame {
			fmt.Fprintf(p, "  holds %s\n", p.lock(held, single, false))
		}
	}
	p.frames(t.Frames, single)
	if t.Truncated != "" {
		fmt.Fprintf(p, "  %s\n", p.yellow("the walk stopped: "+Safe(t.Truncated)))
	}
}

// members names a group's busiest threads.
func (p *stackPrinter) members(threads []*stack.Thread) {
	const most = 4
	busiest := slices.Clone(threads)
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

// frames prints a stack with its recursion folded, and only both ends if it is still long.
func (p *stackPrinter) frames(frames []stack.Frame, single bool) {
	if p.Full {
		for i := range frames {
			p.frame(i, &frames[i], 1, single)
		}
		return
	}
	const eachEnd = 100
	runs := foldFrames(frames)
	for i, r := range runs {
		switch hiddenEnd := len(runs) - eachEnd; {
		case len(runs) > 3*eachEnd && i >= eachEnd && i < hiddenEnd:
			if i == eachEnd {
				fmt.Fprintf(p, "  %s\n", p.dim(fmt.Sprintf("… %d frames left out; --full shows them", runs[hiddenEnd].start-r.start)))
			}
		case r.period == 1:
			p.frame(r.start, &frames[r.start], r.times, single)
		default:
			for at := r.start; at < r.start+r.period; at++ {
				p.frame(at, &frames[at], 1, single)
			}
			fmt.Fprintf(p, "  %s\n", p.yellow(fmt.Sprintf("… those %d frames %d more times", r.period, r.times-1)))
		}
	}
}

func (p *stackPrinter) frame(number int, f *stack.Frame, times int, single bool) {
	name := Safe(f.Function)
	switch {
	case f.Kind == stack.Signal:
		name = p.yellow("<signal handler called>")
	case f.Kind == stack.Trampoline:
		name = p.yellow(fmt.Sprintf("<sonde's probe at the %s of %s>", f.Point.At, Safe(f.Point.Function)))
	case name == "":
		name = "??"
	}
	var place []string
	if f.File != "" {
		file := f.File
		if !p.Full {
			file = file[strings.LastIndexAny(file, `/\`)+1:]
		}
		if f.Line > 0 {
			file += ":" + strconv.Itoa(f.Line)
		}
		place = append(place, p.cyan(Safe(file)))
	}
	switch needsAddr := f.File == "" && f.Kind == stack.Normal; {
	case f.Module != nil && p.Full:
		place = append(place, p.dim(fmt.Sprintf("%v in %s+%v", f.PC.Addr(), Safe(f.Module.Path), f.PC.Addr()-f.Module.Bias)))
	case f.Module != nil && needsAddr:
		place = append(place, p.dim(fmt.Sprintf("%s+%v", Safe(path.Base(f.Module.Path)), f.PC.Addr()-f.Module.Bias)))
	case p.Full && f.PC.Addr() != 0 || needsAddr && f.Function == "":
		place = append(place, p.dim(f.PC.Addr().String()))
	}
	var marks []string
	mark := func(when bool, text string) {
		if when {
			marks = append(marks, Safe(text))
		}
	}
	mark(f.Tier != "", f.Tier)
	mark(f.Inlined, "inlined")
	mark(f.Synthesized, "synthesized")
	mark(f.FoundBy != "", "by "+f.FoundBy)
	mark(f.Note != "", f.Note)
	if len(marks) > 0 {
		place = append(place, p.dim("("+strings.Join(marks, "; ")+")"))
	}
	if times > 1 {
		place = append(place, p.yellow(fmt.Sprintf("× %d", times)))
	}
	fmt.Fprintf(p, "  %-4s %s\n", "#"+strconv.Itoa(number), strings.Join(append([]string{name}, place...), "  "))
	for _, held := range f.Holds {
		fmt.Fprintf(p, "         holds %s\n", p.lock(held, single && times == 1, false))
	}
}
