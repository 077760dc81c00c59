package native

import (
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// A flow follows the branches of x86-64 code from its entry, to find the layout at one offset.
type flow struct {
	text []byte
	// offset is the instruction in question, or if returning, the end of the call in question.
	offset    int
	returning bool
	// several says that text may hold more functions after the first.
	several bool

	// depths has SP's distance before each instruction that an earlier pass reached, plus one.
	depths []int32
	// resumes has the layouts after calls that padding follows. Such a call may not return.
	resumes map[int]layout
	// switching is the layout at the latest function's jump through a table.
	switching layout
	budget    int
}

var atEntry = layout{reached: true, depth: 8}

// longestFunction bounds the time and memory of one analysis.
const longestFunction = 512 << 10

func (f *flow) follow() layout {
	if len(f.text) > longestFunction {
		return layout{}
	}
	f.depths, f.resumes, f.budget = make([]int32, len(f.text)), map[int]layout{}, 32*len(f.text)
	// Code that no branch reaches follows a call, is a case of a jump table, or
	// is another function. The right guess is the one that leaves the stack balanced.
	var in x86.Inst
	for at := 0; at <= f.offset && at < len(f.text); at += int(in.Len) {
		if in.Scan(f.text[at:]); f.depths[at] != 0 || in.IsPadding() && at > 0 && f.resumes[at] == (layout{}) {
			continue
		}
		guesses := []layout{f.resumes[at], f.switching}
		if at == 0 || f.several {
			guesses = append(guesses, atEntry)
		}
		var best *pass
		for _, guess := range guesses {
			if guess.reached && (best == nil || best.unbalanced) {
				if p := f.pass(at, guess); best == nil || !p.unbalanced {
					best = p
				}
			}
		}
		switch {
		case f.budget < 0:
			return layout{}
		case best == nil:
		case best.result.reached:
			return best.result
		default:
			best.keep()
		}
	}
	return layout{}
}

// A pass covers what can be reached from one place, and no earlier pass has.
type pass struct {
	*flow
	start      layout
	blocks     map[int]layout // where branches arrive
	work       []int
	seen       map[int]int32
	afterCalls map[int]layout
	table      layout
	result     layout
	unbalanced bool
}

func (f *flow) pass(start int, l layout) *pass {
	p := &pass{flow: f, start: l, blocks: map[int]layout{}, seen: map[int]int32{}, afterCalls: map[int]layout{}}
	p.arrive(start, l)
	for len(p.work) > 0 && f.budget >= 0 {
		at := p.work[len(p.work)-1]
		p.work = p.work[:len(p.work)-1]
		p.block(at, p.blocks[at])
	}
	return p
}

func (p *pass) keep() {
	for at, depth := range p.seen {
		p.depths[at] = depth + 1
	}
	for at, l := range p.afterCalls {
		p.resumes[at] = l
	}
	if p.start == atEntry || p.table.depth > p.switching.depth {
		p.switching = p.table
	}
}

// expect notes whether SP is where other code needs it.
func (p *pass) expect(l layout, depth int32) {
	p.unbalanced = p.unbalanced || l.depth != 0 && depth != 0 && l.depth != depth
}

func (p *pass) arrive(at int, l layout) {
	switch {
	case at < 0 || at >= len(p.text): // a tail call
		p.expect(l, atEntry.depth)
	case p.depths[at] != 0:
		p.expect(l, p.depths[at]-1)
	default:
		old, known := p.blocks[at]
		if known {
			l = old.join(l)
		}
		if l != old {
			p.blocks[at], p.work = l, append(p.work, at)
		}
	}
}

func (p *pass) block(at int, l layout) {
	var in x86.Inst
	for ; at < len(p.text) && in.Scan(p.text[at:]); p.budget-- {
		next, isCall := at+int(in.Len), in.Flow == x86.Call || in.Flow == x86.IndirectCall
		if !p.returning && at == p.offset || p.returning && isCall && next == p.offset {
			if p.result.reached {
				p.result = p.result.join(l)
			} else {
				p.result = l
			}
		}
		p.seen[at] = l.depth
		l.apply(&in, p.text[at:])
		switch {
		case in.Flow == x86.Jump || in.Flow == x86.CondJump:
			p.arrive(next+int(in.Imm(p.text[at:])), l)
		case in.Flow == x86.Return:
			p.expect(l, atEntry.depth)
		case in.Flow == x86.IndirectJump && !in.RIPRelative && l.depth >= p.table.depth:
			p.table = l
		}
		if !in.Flow.FallsThrough() || next == len(p.text) {
			return
		}
		if isCall && p.several && p.startsPadding(next) {
			p.afterCalls[next] = l
			return
		}
		if _, joins := p.blocks[next]; joins || p.depths[next] != 0 {
			p.arrive(next, l)
			return
		}
		at = next
	}
}

func (f *flow) startsPadding(at int) bool {
	var in x86.Inst
	return in.Scan(f.text[at:]) && in.IsPadding()
}
