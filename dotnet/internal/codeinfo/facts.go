package codeinfo

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/texts"
	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// At returns the place at an offset from the start of a method, whose body and
// funclets must be f's blocks, in order.
func At(f *code.Function, offset uint32) code.Target {
	address := f.Blocks[0].Address + uint64(offset)
	i := len(f.Blocks) - 1
	for i > 0 && f.Blocks[i].Address > address {
		i--
	}
	return code.At(i, int64(address-f.Blocks[i].Address))
}

// End is [At] for the end of a range, which belongs to the block before it.
func End(f *code.Function, offset uint32) code.Target {
	if offset == 0 {
		return At(f, 0)
	}
	t := At(f, offset-1)
	t.Offset++
	return t
}

// A Describer turns the unwind and GC info of one method after another into
// facts, and allocates little. The zero Describer is ready, and is for one goroutine.
type Describer struct {
	codes []unwindCode
	gc    GCInfo
	names []string // of the slots
	text  []byte
	texts texts.Store
}

// AddUnwind is [ParseUnwindInfo] and then AddFacts. Its result is valid until the next call.
func (d *Describer) AddUnwind(f *code.Function, block int, data []byte) (UnwindInfo, error) {
	u, err := parseUnwindInfo(data, d.codes)
	if err == nil {
		d.codes = u.codes
		u.AddFacts(f, block)
	}
	return u, err
}

// AddGC is [ParseGCInfo] and then AddFacts.
func (d *Describer) AddGC(f *code.Function, data []byte, format Format) error {
	err := d.gc.parse(data, format)
	if err == nil {
		d.addGC(f, &d.gc)
	}
	return err
}

var pushes = [...]string{
	"push rax", "push rcx", "push rdx", "push rbx", "push rsp", "push rbp", "push rsi", "push rdi",
	"push r8", "push r9", "push r10", "push r11", "push r12", "push r13", "push r14", "push r15",
}

// AddFacts describes the prolog of one of f's blocks, in the order that its steps run.
func (u UnwindInfo) AddFacts(f *code.Function, block int) {
	for _, c := range slices.Backward(u.codes) {
		var step string
		switch name := c.register.Name(); c.op {
		case opPush:
			step = pushes[c.register]
		case opAllocSmall:
			var buf [32]byte
			step = string(strconv.AppendInt(append(buf[:0], "allocate 0x"...), c.value, 16))
		case opSetFrame:
			step = fmt.Sprintf("%s = rsp+%#x", name, c.value)
		case opSave:
			step = fmt.Sprintf("save %s at rsp+%#x", name, c.value)
		case opSaveXMM:
			step = fmt.Sprintf("save xmm%d at rsp+%#x", c.register, c.value)
		}
		f.AddFact(code.EH, "unwind", step, code.At(block, int64(c.end)))
	}
	f.AddFact(code.EH, "prolog ends", "", code.At(block, int64(u.PrologSize())))
}

func (d *Describer) slotName(s gcSlot) string {
	switch {
	case s.register && s.flags&3 == 0:
		return registerName(s.base)
	case s.register:
		d.text = append(d.text[:0], registerName(s.base)...)
	default:
		sign, distance := "+0x", int64(s.offset)
		if distance < 0 {
			sign, distance = "-0x", -distance
		}
		d.text = append(append(d.text[:0], [...]string{"[caller-sp", "[rsp", "[frame", "[?"}[s.base&3]...), sign...)
		d.text = append(strconv.AppendInt(d.text, distance, 16), ']')
	}
	d.text = append(d.text, [...]string{"", "(interior)", "(pinned)", "(interior,pinned)"}[s.flags&3]...)
	return d.texts.Add(d.text)
}

// setName lists some of the slots.
func (d *Describer) setName(set []int) string {
	switch len(set) {
	case 0:
		return ""
	case 1:
		return d.names[set[0]]
	}
	d.text = d.text[:0]
	for _, slot := range set {
		d.text = append(append(d.text, ' '), d.names[slot]...)
	}
	return d.texts.Add(d.text[1:])
}

// AddFacts describes the frame, and which slots hold references where.
func (g *GCInfo) AddFacts(f *code.Function) { new(Describer).addGC(f, g) }

func (d *Describer) addGC(f *code.Function, g *GCInfo) {
	g.addHeader(f)
	d.names = d.names[:0]
	for _, s := range g.slots {
		d.names = append(d.names, d.slotName(s))
	}
	names := d.names
	if g.tracked < len(names) {
		f.AddFact(code.GC, "always live", strings.Join(names[g.tracked:], " "))
	}
	var live string
	for i, p := range g.safePoints {
		if i == 0 || !slices.Equal(p.live, g.safePoints[i-1].live) {
			live = d.setName(p.live)
		}
		f.AddFact(code.GC, "safe point", live, End(f, p.offset))
	}
	changes := g.changes
	var before uint32 // interruptible bytes in earlier ranges
	for i, r := range g.ranges {
		f.AddFact(code.GC, "interruptible", "", At(f, r.start), End(f, r.end))
		for ; len(changes) > 0 && (changes[0].offset-before < r.end-r.start || i == len(g.ranges)-1); changes = changes[1:] {
			c, verb := changes[0], "dead"
			if c.live {
				verb = "live"
			}
			f.AddFact(code.GC, verb, names[c.slot], At(f, r.start+c.offset-before))
		}
		before += r.end - r.start
	}
}

func (h *GCHeader) addHeader(f *code.Function) {
	add := func(present bool, name, format string, args ...any) {
		if present {
			f.AddFact(code.GC, name, fmt.Sprintf(format, args...))
		}
	}
	f.AddFact(code.GC, "covers", "", At(f, 0), End(f, h.CodeLength))
	add(h.returnKind != 0, "return kind", "%d", h.returnKind)
	add(h.flags&isVarArg != 0, "varargs", "yes")
	if h.flags&reportsOnlyLeaf != 0 {
		f.AddFact(code.GC, "only the innermost funclet reports", "yes")
	}
	if h.flags&hasFrameRegister != 0 {
		f.AddFact(code.GC, "frame register", registerName(h.frameRegister))
	}
	add(h.PrologSize != 0, "prolog size", "%#x", h.PrologSize)
	add(h.flags&hasCookie != 0, "stack cookie", "caller-sp%+#x, epilog size %#x", h.cookieSlot, h.epilogSize)
	add(h.flags&hasPSPSym != 0, "PSPSym", "%+#x", h.pspSlot)
	add(h.Context != NoContext, "generic context", "%s at caller-sp%+#x", [...]string{"", "type", "method", "this"}[h.Context], h.ContextPlace.Offset)
	add(h.flags&hasEditAndContinue != 0, "edit and continue", "preserves %#x bytes", h.preservedArea)
	add(h.flags&hasReversePInvoke != 0, "reverse P/Invoke frame", "%+#x", h.reversePInvokeFrame)
	add(h.outgoingArea != 0, "outgoing arguments", "%#x bytes", h.outgoingArea)
}

// HasCookie reports whether the method guards its buffers with the stack cookie.
func (h *GCHeader) HasCookie() bool { return h.flags&hasCookie != 0 }

// Source is what a PDB adds to debug info. The zero Source adds nothing.
type Source struct {
	// Line returns the statement that holds an IL offset.
	Line func(offset uint32) (metadata.SequencePoint, bool)
	// Variable names an argument or a local by its number, or returns "".
	Variable func(number int) string
}

// AddFacts describes the boundaries and the variables, if they are wanted.
func (d DebugInfo) AddFacts(f *code.Function, want code.Facets, source Source) error {
	if want.Has(code.Boundaries) {
		bounds, err := d.Bounds()
		if err != nil {
			return err
		}
		var last metadata.SequencePoint
		for _, b := range bounds {
			f.AddFact(code.Boundaries, "il", b.text(), At(f, b.Native))
			if b.IL < 0 || source.Line == nil {
				continue
			}
			if point, ok := source.Line(uint32(b.IL)); ok && (point.Line != last.Line || point.File != last.File) {
				name := point.File[strings.LastIndexAny(point.File, `/\`)+1:]
				f.AddFact(code.Boundaries, code.SourceLine, fmt.Sprintf("%s:%d", name, point.Line), At(f, b.Native))
				last = point
			}
		}
	}
	if want.Has(code.Vars) {
		vars, err := d.Vars()
		if err != nil {
			return err
		}
		for _, v := range vars {
			f.AddFact(code.Vars, v.name(source), v.Location, At(f, v.Start), End(f, v.End))
		}
	}
	return nil
}

func (b Bound) text() string {
	var s string
	switch b.IL {
	case NoMapping:
		s = "none"
	case Prolog:
		s = "prolog"
	case Epilog:
		s = "epilog"
	default:
		s = fmt.Sprintf("IL_%04x", b.IL)
	}
	if b.StackEmpty {
		s += " stack-empty"
	}
	if b.Call {
		s += " call"
	}
	return s
}

func (v Var) name(source Source) string {
	hidden := [...]string{"varargs handle", "return buffer", "generic context", "unknown"}
	if i := -int(v.Number) - 1; i >= 0 && i < len(hidden) {
		return hidden[i]
	}
	if source.Variable != nil && v.Number >= 0 {
		if name := source.Variable(int(v.Number)); name != "" {
			return name
		}
	}
	return fmt.Sprint("V", v.Number)
}
