package ilcode

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/dotnet/internal/pdb"
	"github.com/sonde-tools/sonde/dotnet/internal/r2r"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/format/pe"
)

// compiledSuffix tells a method's machine code from its IL.
const compiledSuffix = " [ReadyToRun]"

// compiled is the ReadyToRun part of an assembly.
type compiled struct {
	*r2r.Image
	arch     string
	format   codeinfo.Format
	methods  []r2r.Method
	manifest *metadata.Reader // nil if there is none

	slots  [][]atomic.Pointer[string] // what each import slot stands for
	fields []placedField              // those with initial values, by address

	survey   func() *survey
	surveyed atomic.Pointer[survey] // nil until something has needed it
}

// openCompiled leaves machine code that it cannot take apart to be compared as bytes.
func (a *assembly) openCompiled(s *code.Source) error {
	image, err := r2r.Open(a.image)
	if errors.Is(err, r2r.ErrNoCode) {
		return nil
	}
	if err != nil {
		return err
	}
	c := &compiled{Image: image, arch: map[uint16]string{r2r.AMD64: code.AMD64, r2r.ARM64: code.ARM64}[image.Processor]}
	var known bool
	switch c.format, known = codeinfo.ReadyToRunFormat(int(image.Major)); {
	case image.Flags&r2r.Component != 0:
		s.Warnings = append(s.Warnings, "its machine code is in a composite image, which is compared only as bytes")
		return nil
	case !known || c.arch == "":
		s.Warnings = append(s.Warnings, fmt.Sprintf("its machine code is compared only as bytes: sonde does not read ReadyToRun %d.%d for machine %#x",
			image.Major, image.Minor, image.Processor))
		return nil
	}
	if c.methods, err = image.Methods(); err != nil {
		return err
	}
	if data, _ := a.image.Bytes(image.Sections[r2r.ManifestMetadata]); len(data) > 0 {
		c.manifest, _ = metadata.Parse(data) // a signature that needs it will say so
	}
	for _, section := range image.Imports {
		c.slots = append(c.slots, make([]atomic.Pointer[string], section.Slots()))
	}
	c.fields, c.survey = a.placeFields(), sync.OnceValue(a.surveyCode)
	a.compiled = c
	return nil
}

func (l *loader) listCompiled(s *code.Source) error {
	if l.compiled == nil {
		return nil
	}
	for i := range l.compiled.methods {
		m := &l.compiled.methods[i]
		key, err := l.compiledName(s, m, &l.plain)
		if err != nil {
			return err
		}
		symbol := l.symbol(key, func() string {
			name, _ := l.compiledName(s, m, &metadata.Printer{Reader: l.Reader})
			return name
		})
		symbol.Address = uint64(l.compiled.Function(int(m.First)).Begin)
		for _, function := range parts(m) {
			symbol.Size += uint64(l.compiled.extent(function).Size)
		}
		s.Symbols = append(s.Symbols, symbol)
	}
	return nil
}

func (l *loader) compiledName(s *code.Source, m *r2r.Method, p *metadata.Printer) (string, error) {
	if m.Signature == 0 {
		if !l.Has(m.Token) {
			return "", fmt.Errorf("there is machine code for the method %v, which does not exist", m.Token)
		}
		if il := &s.Symbols[m.Token.Row()-1]; il.Key == "" {
			l.text = append(append(l.text[:0], il.Name...), compiledSuffix...)
			return l.texts.Add(l.text), nil
		}
		return string(l.appendMethodName(l.text[:0], p, m.Token, nil, nil)) + compiledSuffix, nil
	}
	instance, err := l.decoder(p).Instance(m.Signature)
	if err != nil {
		return "", err
	}
	if l.text = l.text[:0]; instance.Flags&r2r.UnboxingStub != 0 {
		l.text = append(l.text, "unboxing "...)
	}
	if instance.Module == 0 {
		l.text = l.appendMethodName(l.text, p, instance.Token, instance.Owner, instance.Arguments)
	} else {
		l.text = l.appendReference(l.text, p, instance.Reference)
	}
	l.foreign = nil // it is found again when the method is loaded
	return l.texts.Add(append(l.text, compiledSuffix...)), nil
}

func (l *loader) decoder(p *metadata.Printer) r2r.Decoder {
	if l.decoding.printer != p {
		l.decoding.printer = p
		l.decoding.Decoder = r2r.Decoder{Image: l.compiled.Image, Append: func(dst []byte, r r2r.Reference) []byte { return l.appendReference(dst, p, r) }}
	}
	return l.decoding.Decoder
}

// appendReference names a token of a ReadyToRun signature.
func (l *loader) appendReference(dst []byte, p *metadata.Printer, r r2r.Reference) []byte {
	module, assembly := l.compiled.ModuleName(r.Module, l.Reader, l.compiled.manifest)
	if module == nil {
		l.foreign = fmt.Errorf("it refers to tokens of %q, with which it was compiled as one", assembly)
		return fmt.Appendf(dst, "[%s]%s %v%s", assembly, r.Owner, r.Token, r.Arguments)
	}
	if module != l.Reader {
		p = &metadata.Printer{Reader: module, Exact: p.Exact}
		defer func() { l.foreign = cmp.Or(l.foreign, p.Err()) }()
	}
	switch r.Token.Table() {
	case metadata.UserString:
		text, err := module.UserStringBytes(r.Token)
		l.foreign = cmp.Or(l.foreign, err)
		return strconv.AppendQuote(dst, string(appendUTF16(nil, text)))
	case metadata.MethodDef, metadata.MemberRef, metadata.Field:
		s, err := module.Signature(l.signature, r.Token)
		if err != nil || len(s) == 1 {
			return p.AppendName(dst, r.Token)
		}
		l.signature, dst = s, append(p.AppendSignature(dst, s.First()), ' ')
		return l.appendMethodName(dst, p, r.Token, r.Owner, r.Arguments)
	}
	return p.AppendName(dst, r.Token)
}

// slotName says what an import slot stands for.
func (l *loader) slotName(slot codeinfo.Fixup) (string, error) {
	rva, ok := l.compiled.SlotSignature(slot)
	if !ok {
		return "", fmt.Errorf("there is no slot %d in import section %d", slot.Slot, slot.Section)
	}
	cell := &l.compiled.slots[slot.Section][slot.Slot]
	if known := cell.Load(); known != nil {
		return *known, nil
	}
	var err error
	l.foreign = nil
	l.text, _, err = l.decoder(&l.printer).AppendFixup(l.text[:0], rva)
	if err = cmp.Or(err, l.foreign, l.printer.Err()); err != nil {
		return "", err
	}
	name := l.texts.New(l.text)
	cell.Store(name)
	return *name, nil
}

// parts yields a method's runtime functions: the body, the funclets, the cold parts.
func parts(m *r2r.Method) iter.Seq2[int, int] {
	return func(yield func(block, function int) bool) {
		for i := range m.Count + m.ColdCount {
			function := m.First + i
			if i >= m.Count {
				function = m.Cold + i - m.Count
			}
			if !yield(int(i), int(function)) {
				return
			}
		}
	}
}

func (l *loader) loadCompiled(m *r2r.Method) error {
	c := l.compiled
	l.f.Arch = c.arch
	for block, function := range parts(m) {
		at := c.extent(function)
		data, err := l.image.Bytes(at)
		if err != nil {
			return err
		}
		var name string
		if block >= int(m.Count) {
			name = "cold " + strconv.Itoa(block-int(m.Count)+1)
		} else if block > 0 {
			name = "funclet " + strconv.Itoa(block)
		}
		l.f.AddBlock(name, uint64(at.RVA), data)
	}
	return cmp.Or(l.addReferences(m), l.addPrerequisites(m), l.addFrames(m), l.addHandlers(), l.addDebugInfo(m))
}

// addPrerequisites lists what the runtime must load and check before it uses the code.
func (l *loader) addPrerequisites(m *r2r.Method) (err error) {
	if !l.want.Has(code.ABI) {
		return nil
	}
	if l.fixups, err = l.compiled.Fixups(l.fixups[:0], m); err != nil {
		return err
	}
	first := len(l.f.Facts)
	for _, slot := range l.fixups {
		name, err := l.slotName(slot)
		if err != nil {
			return err
		}
		l.addFact("needs", name)
	}
	l.sortFacts(first)
	return nil
}

func (l *loader) addFrames(m *r2r.Method) error {
	if !l.want.Has(code.EH) && !l.want.Has(code.GC) {
		return nil
	}
	for block, function := range parts(m) {
		rva := l.compiled.Function(function).Unwind
		if l.compiled.Processor == r2r.ARM64 {
			if err := l.addARM64Frame(block, rva); err != nil {
				return err
			}
			continue
		}
		data, err := l.image.From(rva)
		if err != nil {
			return err
		}
		unwind, err := l.frames.AddUnwind(l.f, block, data)
		if err != nil {
			return fmt.Errorf("unwind info: %w", err)
		}
		const usualHeader = 0x19 // version 1, with both kinds of handler
		if version, frame := unwind.Raw[0], unwind.Raw[3]; version != usualHeader || frame != 0 {
			l.f.AddFact(code.EH, "unwind header", fmt.Sprintf("version and flags %#x, frame register %#x", version, frame), code.At(block, 0))
		}
		if block == 0 && l.want.Has(code.GC) {
			if err := l.frames.AddGC(l.f, data[unwind.Size:], l.compiled.format); err != nil {
				return fmt.Errorf("GC info: %w", err)
			}
		}
	}
	return nil
}

func (l *loader) addHandlers() error {
	const kindBits = 0x7
	clauses, err := l.compiled.Clauses(uint32(l.f.Blocks[0].Address))
	for _, c := range clauses {
		l.addClause(metadata.ClauseKind(c.Flags&kindBits), metadata.Token(c.ClassOrFilter), codeinfo.At(l.f, c.ClassOrFilter),
			codeinfo.At(l.f, c.TryStart), codeinfo.End(l.f, c.TryEnd), codeinfo.At(l.f, c.HandlerStart), codeinfo.End(l.f, c.HandlerEnd))
		if c.Flags&^kindBits != 0 {
			l.f.AddFact(code.EH, "clause flags", l.flags(&otherFlags, c.Flags&^kindBits))
		}
	}
	return err
}

func (l *loader) addDebugInfo(m *r2r.Method) error {
	if !l.want.Has(code.Boundaries) && !l.want.Has(code.Vars) {
		return nil
	}
	data, err := l.compiled.DebugInfo(int(m.First))
	if data == nil || err != nil {
		return err
	}
	info, err := codeinfo.ParseDebugInfo(data, l.compiled.format)
	if err != nil {
		return fmt.Errorf("debug info: %w", err)
	}
	want := l.want
	if l.compiled.Processor != r2r.AMD64 { // whose registers the decoder names
		l.f.AddFact(code.Vars, "locations", hex.EncodeToString(info.RawVars))
		want &^= code.Vars.Set()
	}
	return info.AddFacts(l.f, want, l.sourceOf(m))
}

func (l *loader) sourceOf(m *r2r.Method) codeinfo.Source {
	if l.symbols() == nil {
		return codeinfo.Source{}
	}
	method := m.Token
	if m.Signature != 0 {
		if instance, err := (r2r.Decoder{Image: l.compiled.Image}).Instance(m.Signature); err == nil && instance.Module == 0 {
			method = instance.Token
		}
	}
	points, _ := l.symbols().SequencePoints(method) // a fault shows with the method's IL
	return codeinfo.Source{Line: func(offset uint32) (metadata.SequencePoint, bool) { return pdb.Line(points, offset) }}
}

// loadCompiledHeader has what the runtime checks before it uses any of the code.
func (l *loader) loadCompiledHeader() error {
	c := l.compiled
	l.addFact("format", fmt.Sprint(c.Major, ".", c.Minor))
	l.addFlags("flags", &otherFlags, c.Flags)
	for i, section := range c.Imports {
		l.addFact("import section", fmt.Sprintf("%d: kind %d, flags %#x", i, section.Kind, section.Flags))
		for slot := uint32(0); slot < section.Slots() && section.Flags&r2r.Eager != 0; slot++ {
			name, err := l.slotName(codeinfo.Fixup{Section: uint32(i), Slot: slot})
			if err != nil {
				return err
			}
			l.addFact("needs", name)
		}
	}
	l.sortFacts(0)
	return nil
}

// extent returns where a runtime function's code is.
func (c *compiled) extent(function int) pe.Range {
	f := c.Function(function)
	if c.Processor == r2r.ARM64 {
		return pe.Range{RVA: f.Begin, Size: c.arm64Length(f.Unwind)}
	}
	return pe.Range{RVA: f.Begin, Size: f.End - f.Begin}
}
