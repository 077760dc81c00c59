package dwarf

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
)

// A Language is a family of languages that lay out their values alike.
type Language uint8

// C stands for all that are not named.
const (
	C Language = iota
	CPlusPlus
	Rust
	Go
)

func (u *Unit) language() Language {
	switch language := u.root.get(atLanguage).number; {
	case language == langGo:
		return Go
	case language == langRust:
		return Rust
	case u.hasNamespaces():
		return CPlusPlus
	}
	return C
}

// A Site is what is in scope at one address of a function. It is safe for concurrent use.
type Site struct {
	Language Language
	// Calls has the variables of each of Data.Frames, arguments first, and then outer blocks before inner ones.
	Calls [][]Local
	// Entry is the function's first address.
	Entry uint64

	data      *Data
	function  *subprogram
	frameBase Location
	call      func() *callSite // the one that ends just after the address
}

// A Local is a parameter or a variable that is in scope at a Site.
type Local struct {
	Name     string
	Type     *Type
	Argument bool
	// Line is that of its declaration, or 0.
	Line int
	// InFrame says that it has one place in the frame for the whole of its scope, even before it is set.
	InFrame bool

	location Location
	// afterCall is another place of the same value. clang and Go say that a
	// variable is in its register until a call has ended, which has overwritten it.
	afterCall Location
	constant  []byte
	err       error
	absent    bool // only the function's origin has it
}

func (d *Data) functionAt(pc uint64) (*subprogram, error) {
	u, err := d.unitFor(pc)
	if u == nil {
		return nil, err
	}
	if u, err = u.full(); err != nil {
		return nil, err
	}
	functions, err := u.functions()
	function, _ := functions.Find(pc)
	return function, err
}

// Site returns nil if no function is described at pc.
func (d *Data) Site(pc uint64) (*Site, error) {
	function, err := d.functionAt(pc)
	if function == nil {
		return nil, err
	}
	u := function.unit
	calls, err := u.callsAt(pc)
	if err != nil {
		return nil, err
	}
	s := &Site{Language: u.language(), Entry: function.entryAddress(), data: d, function: function}
	s.call = sync.OnceValue(func() *callSite { return function.findCall(pc + 1) })
	if s.frameBase, err = u.locationAt(function.get(atFrameBase), pc); err != nil {
		return nil, err
	}
	for _, call := range calls {
		locals := call.appendLocals(nil, pc, 0, &err)
		// gcc moves the variables of an inlined call into a block of their own.
		present := map[string]bool{}
		for _, l := range locals {
			present[l.Name] = present[l.Name] || !l.absent
		}
		locals = slices.DeleteFunc(locals, func(l Local) bool { return l.absent && present[l.Name] })
		slices.SortStableFunc(locals, func(a, b Local) int { return cmp.Compare(a.rank(), b.rank()) })
		s.Calls = append(s.Calls, locals)
	}
	return s, err
}

func (l *Local) rank() int {
	if l.Argument {
		return 0
	}
	return 1
}

// locationAt picks from a location attribute what holds at pc. It may be empty.
func (u *Unit) locationAt(attribute value, pc uint64) (Location, error) {
	if !attribute.present() {
		return Location{}, nil
	}
	locations, err := u.locations(attribute)
	i := slices.IndexFunc(locations, func(l Location) bool { return l.Low <= pc && pc < l.High })
	if i < 0 {
		i = slices.IndexFunc(locations, func(l Location) bool { return l.Range == Range{} })
	}
	if i < 0 {
		return Location{}, err
	}
	return locations[i], nil
}

// appendLocals appends the variables of a function, an inlined call or a block, and of its blocks that cover pc.
func (e entry) appendLocals(locals []Local, pc uint64, depth int, failure *error) []Local {
	var own, blocks []entry
	for child := range e.children(failure) {
		switch child.tag {
		case tagParameter, tagVariable:
			own = append(own, child)
		case tagBlock, tagTryBlock, tagCatchBlock:
			ranges, err := child.ranges()
			*failure = cmp.Or(*failure, err)
			// One that has no code of its own was merged with the block around it.
			covers := !child.hasCode || slices.ContainsFunc(ranges, func(r Range) bool { return r.Low <= pc && pc < r.High })
			if covers && depth < maxScopes {
				blocks = append(blocks, child)
			}
		case tagGNUParameterPack:
			own = slices.AppendSeq(own, child.children(failure))
		}
	}
	isOwn := map[entryID]bool{}
	for _, variable := range own {
		isOwn[variable.id()] = true
	}
	for _, variable := range e.withOrigins(own) {
		if local, ok := variable.local(pc); ok {
			local.absent = !local.Argument && !isOwn[variable.id()]
			locals = append(locals, local)
		}
	}
	for _, block := range blocks {
		locals = block.appendLocals(locals, pc, depth+1, failure)
	}
	return locals
}

// withOrigins puts the variables of an instance in the order of the source, and adds those of which nothing is left.
func (e entry) withOrigins(own []entry) []entry {
	origin, err := e.unit.follow(e.get(atAbstractOrigin))
	if err != nil || e.unit.language() == Go { // Go's origin has the variables of all its blocks
		return own
	}
	instances := map[entryID]int{}
	for i, variable := range own {
		if from, err := variable.unit.follow(variable.get(atAbstractOrigin)); err == nil {
			instances[from.id()] = i
		}
	}
	if len(instances) == 0 && len(own) > 0 { // they have origins of their own, if any
		return own
	}
	var all []entry
	taken := make([]bool, len(own))
	for child := range origin.children(nil) {
		if i, ok := instances[child.id()]; ok {
			all, taken[i] = append(all, own[i]), true
		} else if child.tag == tagParameter || child.tag == tagVariable {
			all = append(all, child)
		}
	}
	for i, variable := range own {
		if !taken[i] {
			all = append(all, variable)
		}
	}
	return all
}

// inherited returns an attribute that an entry has, or that its origin or declaration has, with the unit to read it in.
func (e entry) inherited(name uint16) (value, *Unit) {
	for range maxOrigins {
		if v := e.get(name); v.present() {
			return v, e.unit
		}
		origin, err := e.unit.follow(e.get(atAbstractOrigin, atSpecification))
		if err != nil {
			break
		}
		e = origin
	}
	return value{}, e.unit
}

// local leaves out what has no name, and what is only declared here.
func (e entry) local(pc uint64) (l Local, ok bool) {
	name, u := e.inherited(atName)
	if l.Name, l.err = u.text(name); l.Name == "" {
		return l, false
	}
	if external, _ := e.inherited(atExternal); external.present() && e.get(atDeclaration).present() {
		return l, false
	}
	reference, u := e.inherited(atType)
	line, _ := e.inherited(atDeclLine)
	result, _ := e.inherited(atVariableParameter) // Go's results
	l.Type, l.Line, l.Argument = u.typeOf(reference), int(uint32(line.number)), e.tag == tagParameter && result.number == 0
	if location, u := e.inherited(atLocation); location.present() {
		l.location, l.err = u.locationAt(location, pc)
		if now := l.location.expression; len(now) > 0 && l.location.High == pc+1 {
			// Go goes on to where it spilled the register, and clang to what that held on entry.
			if next, _ := u.locationAt(location, pc+1); u.language() == Go || len(now) == 1 && next.isEntryValue(now[0]) {
				l.afterCall = next
			}
		}
		const fbreg, breg0, breg31 = 0x91, 0x70, 0x8f
		if b := location.bytes; len(b) > 0 {
			l.InFrame = b[0] == fbreg || b[0] == opCFA || b[0] >= breg0 && b[0] <= breg31
		}
	} else if constant, u := e.inherited(atConstValue); constant.present() {
		l.constant, l.err = u.constantBytes(constant)
	}
	return l, true
}

// isEntryValue reports whether the location is nothing but what a register, named by its operation, held on entry.
func (l Location) isEntryValue(register byte) bool {
	const entryValue, gnuEntryValue, stackValue = 0xa3, 0xf3, 0x9f
	return bytes.Equal(l.expression, []byte{entryValue, 1, register, stackValue}) || bytes.Equal(l.expression, []byte{gnuEntryValue, 1, register, stackValue})
}

func (u *Unit) constantBytes(v value) ([]byte, error) {
	switch v.form {
	case formData1, formData2, formData4, formData8, formUdata, formSdata:
		// Compilers write a negative number in the signed form. It may be of 128 bits.
		var high uint64
		if v.form == formSdata {
			high = uint64(int64(v.number) >> 63)
		}
		return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, v.number), high), nil
	}
	if v.isBlock() || v.form == formData16 {
		return v.bytes, nil
	}
	text, err := u.text(v)
	if err != nil {
		return nil, err
	}
	return append([]byte(text), 0), nil
}
