package report

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A row is one line of a stack: a frame, or a stretch of plumbing.
type row struct {
	// Frame names the row. Of plumbing, it is the frame that touches the program's own code.
	*stack.Frame
	// number is that of its first frame, and folded counts its frames if it is plumbing.
	number, folded int
}

// framesOf lists all of a thread's frames. The list is valid until the next call.
func (p *stackPrinter) framesOf(t *stack.Thread) []*stack.Frame {
	if p.listed != t {
		p.listed, p.list = t, slices.Grow(p.list[:0], t.Depth())
		for call := range t.Calls() {
			p.list = append(p.list, call.Frame)
		}
	}
	return p.list
}

// appendRows folds a thread's plumbing, unless that is all it has.
func (p *stackPrinter) appendRows(rows []row, t *stack.Thread) []row {
	frames, mayFold := p.framesOf(t), !p.Full && t.OwnFrame() != nil
	rows = slices.Grow(rows, len(frames))
	folds := func(f *stack.Frame) bool {
		return mayFold && f.Plumbing && f.Note == "" && len(f.Holds) == 0 && !p.Select.matchesFrame(f)
	}
	for at := 0; at < len(frames); {
		end := at
		for end < len(frames) && folds(frames[end]) {
			end++
		}
		if end == at {
			rows, at = append(rows, row{frames[at], at, 0}), at+1
			continue
		}
		// That is what the program called, or at the bottom of the stack what called it.
		named, step := end-1, -1
		if end == len(frames) {
			named, step = at, 1
		}
		for (frames[named].Function == "" || frames[named].Relay) && at <= named+step && named+step < end {
			named += step
		}
		rows, at = append(rows, row{frames[named], at, end - at}), end
	}
	return rows
}

// sameRow compares what the reader sees, so that neither a tier nor inlining tells two rows apart.
func sameRow(a, b row) bool {
	if a.Frame == b.Frame && a.folded == b.folded {
		return true
	}
	if a.folded > 0 || b.folded > 0 {
		return a.folded > 0 && b.folded > 0 && a.Function == b.Function
	}
	return a.Line == b.Line && a.Function == b.Function && a.Kind == b.Kind && shownPC(a) == shownPC(b) && a.File == b.File && a.Note == b.Note && sameClasses(a.Holds, b.Holds)
}

// shownPC is the address of a row that has nothing better to say where it is.
func shownPC(r row) process.Addr {
	switch {
	case r.folded > 0 || r.File != "":
		return 0
	case r.Module != nil:
		return r.PC.Addr() - r.Module.Bias
	case r.Function == "":
		return r.PC.Addr()
	}
	return 0
}

// A run is the rows from start on, which repeat with a period.
type run struct{ start, period, times int }

// foldRecursion finds recursion: each row is in one run, most of them of one row once.
func foldRecursion(rows []row) (runs []run) {
	const longestPeriod, fewestTimes = 64, 3
	for at := 0; at < len(rows); {
		best := run{at, 1, 1}
		for period := 1; period <= longestPeriod && at+fewestTimes*period <= len(rows); period++ {
			end := at + period
			for end < len(rows) && sameRow(rows[end], rows[end-period]) {
				end++
			}
			if times := (end - at) / period; times >= fewestTimes && times*period > best.times*best.period {
				best = run{at, period, times}
			}
			if best.times*best.period >= 2*longestPeriod {
				break
			}
		}
		runs, at = append(runs, best), at+best.period*best.times
	}
	return runs
}

// frames prints a group's stack with its recursion folded, and only both ends if it is still long.
func (p *stackPrinter) frames(threads []*stack.Thread) {
	rows, single := p.appendRows(nil, threads[0]), len(threads) == 1
	mixed := p.mixedTiers(threads, rows)
	all := p.groupRows(threads)
	show := func(at, times int, in run) {
		if r := rows[at]; r.folded > 0 {
			p.plumbing(r, threads[0])
		} else {
			p.frame(r.number, r.Frame, times, single, mixed[at])
			p.vars(callsAt(threads, all, at, in), len(threads), in.times)
		}
	}
	if p.Full {
		for at := range rows {
			show(at, 1, run{at, 1, 1})
		}
		return
	}
	const eachEnd = 100
	runs := foldRecursion(rows)
	for i, r := range runs {
		for again := r.start + r.period; again < r.start+r.period*r.times; again++ {
			first := r.start + (again-r.start)%r.period
			mixed[first] = mixed[first] || mixed[again] || !sameTier(rows[first], rows[again])
		}
		switch hiddenEnd := len(runs) - eachEnd; {
		case len(runs) > 3*eachEnd && i >= eachEnd && i < hiddenEnd:
			if i == eachEnd {
				fmt.Fprintf(p, "  %s\n", p.dim(fmt.Sprintf("… %d frames left out; --full shows them", rows[runs[hiddenEnd].start].number-rows[r.start].number)))
			}
		case r.period == 1:
			show(r.start, r.times, r)
		default:
			for at := r.start; at < r.start+r.period; at++ {
				show(at, 1, r)
			}
			fmt.Fprintf(p, "  %s\n", p.yellow(fmt.Sprintf("… those %d frames %d more times", rows[r.start+r.period].number-rows[r.start].number, r.times-1)))
		}
	}
}

func sameTier(a, b row) bool { return a.Tier == b.Tier && a.Inlined == b.Inlined }

// mixedTiers marks the rows that a group's threads run in different ways.
func (p *stackPrinter) mixedTiers(threads []*stack.Thread, rows []row) []bool {
	mixed := make([]bool, len(rows))
	if !slices.ContainsFunc(rows, func(r row) bool { return r.Tier != "" }) {
		return mixed
	}
	var other []row
	for before, t := range threads[1:] {
		if haveOneStack(threads[before], t) {
			continue
		}
		other = p.appendRows(other[:0], t)
		for i := range rows {
			mixed[i] = mixed[i] || !sameTier(rows[i], other[i])
		}
	}
	return mixed
}

func (p *stackPrinter) plumbing(r row, t *stack.Thread) {
	text, frames := cmp.Or(r.Function, "??"), p.framesOf(t)
	if innermost := frames[0].Function; r.number == 0 && t.State == process.Running && innermost != r.Function && innermost != "" {
		text += " … " + innermost
	}
	home := "the runtime"
	if r.Module != nil && frames[r.number].Module == r.Module && frames[r.number+r.folded-1].Module == r.Module && r.File == "" {
		home = path.Base(r.Module.Path)
	}
	fmt.Fprintf(p, "  %s\n", p.dim(fmt.Sprintf("%-4s %s  (%s of %s)", "#"+strconv.Itoa(r.number), Safe(text), Plural(r.folded, "frame"), Safe(home))))
}

func (p *stackPrinter) frame(number int, f *stack.Frame, times int, single, mixedTiers bool) {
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
	mark(f.Tier != "" && !mixedTiers, f.Tier)
	mark(f.Inlined && !mixedTiers, "inlined")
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
	for _, lock := range f.Holds {
		fmt.Fprintf(p, "         holds %s\n", held(lock, single && times == 1))
	}
}
