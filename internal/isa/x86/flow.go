package x86

// A Question asks for the frame at one place in a function that has no unwind table.
type Question struct {
	// Code starts at the function's entry.
	Code []byte
	// Offset is the instruction in question or, if Returning, the end of the call in question.
	Offset    int
	Returning bool
	// Several says that Code may hold more functions after the first.
	Several bool
}

// FrameAt follows the branches of a function from its entry. The frame may not be Known.
func FrameAt(q Question) Frame { return (&flow{Question: q}).follow() }

// A flow is the state of one FrameAt.
type flow struct {
	Question

	// depths has SP's distance before each instruction that an earlier pass reached, plus one.
	depths []int32
	// resumes has the frames after calls that padding follows. Such a call may not return.
	resumes map[int]Frame
	// switching is the frame at the latest function's jump through a table.
	switching Frame
	budget    int
}

var atEntry = Frame{reached: true, Depth: 8}

// longestFunction bounds the time and memory of one analysis.
const longestFunction = 512 << 10

func (f *flow) follow() Frame {
	if len(f.Code) > longestFunction {
		return Frame{}
	}
	f.depths, f.resumes, f.budget = make([]int32, len(f.Code)), map[int]Frame{}, 32*len(f.Code)
	// Code that no branch reaches follows a call, is a case of a jump table, or
	// is another function. The right guess is the one that leaves the stack balanced.
	var in Inst
	for at := 0; at <= f.Offset && at < len(f.Code); at += int(in.Len) {
		if in.Scan(f.Code[at:]); f.depths[at] != 0 || in.IsPadding() && at > 0 && f.resumes[at] == (Frame{}) {
			continue
		}
		guesses := []Frame{f.resumes[at], f.switching}
		if at == 0 || f.Several {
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
			return Frame{}
		case best == nil:
		case best.result.reached:
			return best.result
		default:
			best.keep()
		}
	}
	return Frame{}
}

// A pass covers what can be reached from one place, and no earlier pass has.
type pass struct {
	*flow
	start      Frame
	blocks     map[int]Frame // where branches arrive
	work       []int
	seen       map[int]int32
	afterCalls map[int]Frame
	table      Frame
	result     Frame
	unbalanced bool
}

func (f *flow) pass(start int, frame Frame) *pass {
	p := &pass{flow: f, start: frame, blocks: map[int]Frame{}, seen: map[int]int32{}, afterCalls: map[int]Frame{}}
	p.arrive(start, frame)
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
	for at, frame := range p.afterCalls {
		p.resumes[at] = frame
	}
	if p.start == atEntry || p.table.Depth > p.switching.Depth {
		p.switching = p.table
	}
}

// expect notes whether SP is where other code needs it.
func (p *pass) expect(frame Frame, depth int32) {
	p.unbalanced = p.unbalanced || frame.Depth != 0 && depth != 0 && frame.Depth != depth
}

func (p *pass) arrive(at int, frame Frame) {
	switch {
	case at < 0 || at >= len(p.Code): // a tail call
		p.expect(frame, atEntry.Depth)
	case p.depths[at] != 0:
		p.expect(frame, p.depths[at]-1)
	default:
		old, known := p.blocks[at]
		if known {
			frame = old.join(frame)
		}
		if frame != old {
			p.blocks[at], p.work = frame, append(p.work, at)
		}
	}
}

func (p *pass) block(at int, frame Frame) {
	var in Inst
	for ; at < len(p.Code) && in.Scan(p.Code[at:]); p.budget-- {
		next, isCall := at+int(in.Len), in.Flow.IsCall()
		if !p.Returning && at == p.Offset || p.Returning && isCall && next == p.Offset {
			if p.result.reached {
				p.result = p.result.join(frame)
			} else {
				p.result = frame
			}
		}
		p.seen[at] = frame.Depth
		frame.Apply(in.Effect(p.Code[at:]))
		switch {
		case in.Flow == Jump || in.Flow == CondJump:
			p.arrive(next+int(in.Imm(p.Code[at:])), frame)
		case in.Flow == Return:
			p.expect(frame, atEntry.Depth)
		case in.Flow == IndirectJump && !in.RIPRelative && frame.Depth >= p.table.Depth:
			p.table = frame
		}
		if !in.Flow.FallsThrough() || next == len(p.Code) {
			return
		}
		if isCall && p.Several && p.startsPadding(next) {
			p.afterCalls[next] = frame
			return
		}
		if _, joins := p.blocks[next]; joins || p.depths[next] != 0 {
			p.arrive(next, frame)
			return
		}
		at = next
	}
}

func (f *flow) startsPadding(at int) bool {
	var in Inst
	return in.Scan(f.Code[at:]) && in.IsPadding()
}
