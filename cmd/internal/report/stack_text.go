package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/secret"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A StackView says how stacks are shown.
type StackView struct {
	Style
	// Full shows each thread by itself, with every frame, address and path.
	Full    bool
	Secrets secret.Policy
	Select  Selection
}

type stackPrinter struct {
	*bufio.Writer
	StackView
	byTID map[int]*stack.Thread
	// awaitedBy has the first task that awaits each.
	awaitedBy map[*stack.Thread]*stack.Thread
	mentions  map[*stack.Thread]mention
	// varsNote is the last that was said of missing variables. It is not said again until some have been shown.
	varsNote string
	// list has the frames of the thread listed.
	list   []*stack.Frame
	listed *stack.Thread
}

// A mention is the first finding that a thread is in.
type mention struct {
	rank int // its place, from 1
	// inQueue says that what the thread waits for matters, and not just its kind.
	inQueue bool
}

// StacksText writes dumps for a person: the findings of all, and then their threads.
func StacksText(w io.Writer, dumps []*stack.Dump, view StackView) error {
	p := &stackPrinter{Writer: bufio.NewWriter(w), StackView: view, byTID: map[int]*stack.Thread{}, mentions: map[*stack.Thread]mention{}}
	for _, d := range dumps {
		p.index(d)
	}
	for i, alike := range p.likeProcesses(dumps) {
		if i > 0 {
			p.WriteString("\n")
		}
		p.heading(alike)
		if i == 0 {
			p.findings(dumps)
		}
		p.threads(alike)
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

func (p *stackPrinter) index(d *stack.Dump) {
	p.indexAwaiters(d)
	count := 0
	for _, f := range d.Findings {
		count += len(f.Threads)
	}
	mentions := make(map[stack.ID]mention, count)
	if len(p.mentions) == 0 {
		p.mentions = make(map[*stack.Thread]mention, count)
	}
	for i, f := range slices.Backward(d.Findings) {
		m := mention{i + 1, f.Kind != stack.Leak && f.Kind != stack.Growing}
		mentions[f.Owner] = m
		for _, id := range f.Threads {
			mentions[id] = m
		}
	}
	for _, t := range d.Threads {
		if t.TID != 0 {
			p.byTID[t.TID] = t
		}
		if m, ok := mentions[t.ID]; ok {
			p.mentions[t] = m
		}
	}
}

// likeProcesses puts together the descendants that run the same command, such as a server's workers.
func (p *stackPrinter) likeProcesses(dumps []*stack.Dump) (sets [][]*stack.Dump) {
	index := map[string]int{}
	for i, d := range dumps {
		key := d.Target.Exe + "\x00" + strings.Join(d.Target.Command, "\x00")
		if at, known := index[key]; known && !p.Full {
			sets[at] = append(sets[at], d)
			continue
		}
		if i > 0 {
			index[key] = len(sets)
		}
		sets = append(sets, []*stack.Dump{d})
	}
	return sets
}

func (p *stackPrinter) heading(alike []*stack.Dump) {
	d := alike[0]
	widest := 200
	if p.Full {
		widest = 0
	}
	title := fmt.Sprintf("Process %d:", d.Target.PID)
	if len(alike) > 1 {
		title = fmt.Sprintf("Process %d and %d like it:", d.Target.PID, len(alike)-1)
	}
	fmt.Fprintf(p, "%s %s\n", p.bold(title), commandLine(p.Secrets.In(d.Target.Dirs()).Args(d.Target.Command), widest))

	var pause time.Duration
	var threads []*stack.Thread
	progress := map[stack.Progress]int{}
	for _, d := range alike {
		threads, pause = append(threads, d.Threads...), max(pause, d.Pause)
		for _, t := range d.Threads {
			if t.Progress != "" {
				progress[t.Progress]++
			}
		}
	}
	summary := census(threads)
	if d.QueuedWork != nil {
		summary += ", with " + Plural(*d.QueuedWork, "work item") + " queued for the pool"
	}
	switch {
	case d.Target.Core != "":
		summary += ", from the " + d.Target.Arch.Name + " core " + Safe(d.Target.Core)
	case pause == 0:
		summary += ", none of them stopped for this"
	default:
		summary += ", stopped for at most " + shortDuration(pause)
	}
	if d.Looks > 1 {
		summary += fmt.Sprintf("; in %d looks, %d working, %d spinning and %d never ran", d.Looks, progress[stack.Working], progress[stack.Spinning], progress[stack.NoProgress])
	}
	fmt.Fprintln(p, summary)
}

func (p *stackPrinter) findings(dumps []*stack.Dump) {
	const most = 8
	type entry struct {
		stack.Finding
		prefix string
	}
	var all []entry
	seen := map[string]bool{} // a deadlock between processes is in the dump of each
	for i, d := range dumps {
		for _, f := range d.Findings {
			e := entry{Finding: f}
			if i > 0 && f.Kind != stack.Deadlock {
				e.prefix = fmt.Sprintf("In process %d: ", d.Target.PID)
			}
			if text := e.prefix + f.Text + strings.Join(f.Details, "\n"); !seen[text] {
				seen[text], all = true, append(all, e)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b entry) int { return a.Kind.Compare(b.Kind) })
	p.WriteString("\n")
	if len(all) == 0 {
		p.WriteString("Nothing stands out.\n")
	}
	for i, e := range all {
		if i == most && !p.Full {
			fmt.Fprintf(p, "%s\n", p.dim(fmt.Sprintf("… and %d more; --full shows them", len(all)-most)))
			break
		}
		paint := p.yellow
		if e.Kind == stack.Crashed || e.Kind == stack.Deadlock {
			paint = p.red
		}
		fmt.Fprintf(p, "%s\n", paint(e.prefix+Safe(p.Secrets.Text(e.Text))))
		for _, detail := range e.Details {
			fmt.Fprintf(p, "  %s\n", Safe(p.Secrets.Text(detail)))
		}
	}
}

func (p *stackPrinter) threads(alike []*stack.Dump) {
	var shown, idle []*stack.Thread
	for _, d := range alike {
		shown = slices.Grow(shown, len(d.Threads))
		for _, t := range p.Select.of(d) {
			if !p.Full && p.Select.isEmpty() && p.isIdlePlumbing(t) {
				idle = append(idle, t)
			} else {
				shown = append(shown, t)
			}
		}
	}
	for _, group := range p.groupThreads(shown) {
		p.group(group, alike[0].Looks)
	}
	// Tasks follow the kernel's threads.
	tasks := slices.DeleteFunc(slices.Clone(idle), func(t *stack.Thread) bool { return !isUnmounted(t) })
	for _, idle := range [][]*stack.Thread{slices.DeleteFunc(idle, isUnmounted), tasks} {
		if len(idle) > 0 {
			fmt.Fprintf(p, "\n%s %s\n", p.bold(Plural(len(idle), "idle "+noun(idle[0]))+" of the runtime:"), p.dim(nameStems(idle)))
		}
	}
}

// isIdlePlumbing picks the threads that have none of the program's code, and nothing to tell.
func (p *stackPrinter) isIdlePlumbing(t *stack.Thread) bool {
	if t.Task != nil && t.Task.CreatedBy != nil && !t.Task.CreatedBy.Plumbing {
		return false
	}
	return len(t.Frames) > 0 && t.OwnFrame() == nil && p.mentions[t].rank == 0 && t.State != process.Running && t.Truncated == "" && t.Exception == ""
}

// nameStems lists the first few names of threads, with those that differ only in a number counted.
func nameStems(threads []*stack.Thread) string {
	const most = 12
	var stems []string
	count, first := map[string]int{}, map[string]string{}
	for _, t := range threads {
		name := t.Name
		if name == "" && isUnmounted(t) {
			name = t.ManagedState
		}
		stem := strings.TrimRight(name, "0123456789")
		if count[stem]++; count[stem] == 1 {
			stems, first[stem] = append(stems, stem), cmp.Or(name, string(t.ID))
		}
	}
	var names []string
	for _, stem := range stems[:min(len(stems), most)] {
		name := first[stem]
		if count[stem] > 1 {
			name = fmt.Sprintf("%s × %d", cmp.Or(stem, "unnamed"), count[stem])
		}
		names = append(names, Safe(name))
	}
	if len(stems) > most {
		names = append(names, "…")
	}
	return strings.Join(names, ", ")
}
