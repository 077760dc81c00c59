package snapshot

import (
	"errors"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/binread"
)

// record encodes what loading a symbol gives, be it a function or an error. It
// reports whether f then holds the function, as it loads without debug information.
func (e *encoder) record(s *code.Source, i int, f *code.Function) (loaded bool) {
	load := func(want code.Facets) bool {
		if err := s.Load(i, want, f); err != nil {
			e.text(functionError, err.Error())
			return false
		}
		e.function(f)
		return true
	}
	if load(code.AllFacets) && f.Unknown == "" {
		return true
	}
	// Damaged debug information must cost the snapshot no more than it costs the
	// source, whose default comparison does not read it.
	start := e.begin(functionWithoutDebug)
	loaded = load(code.Behaviour)
	e.end(start)
	return loaded
}

func (e *encoder) function(f *code.Function) {
	e.text(functionName, f.Name)
	e.text(functionArch, f.Arch)
	e.blocks(functionBlock, f.Blocks)
	e.blocks(functionConstant, f.Constants)
	for i := range f.Facts {
		fact, start := &f.Facts[i], e.begin(functionFact)
		e.number(factFacet, uint64(fact.Facet))
		e.text(factName, fact.Name)
		e.text(factValue, fact.Value)
		e.targets(factTarget, fact.Targets...)
		e.flag(factHeadline, fact.Headline)
		e.number(factSince, uint64(fact.Since))
		e.end(start)
	}
	e.text(functionUnknown, f.Unknown)
}

func (e *encoder) blocks(field byte, blocks []code.Block) {
	for i := range blocks {
		b, start := &blocks[i], e.begin(field)
		e.text(blockName, b.Name)
		e.number(blockAddress, b.Address)
		e.text(blockBytes, binread.View(b.Bytes))
		e.flag(blockAddressTaken, b.AddressTaken)
		e.number(blockFollows, b.Follows)
		var previous uint32
		for j := range b.Refs {
			r, start := &b.Refs[j], e.begin(blockRef)
			e.number(refOffset, uint64(r.Offset-previous)) // distances compress better
			e.number(refWidth, uint64(r.Width))
			e.number(refKind, uint64(r.Kind))
			e.number(refMask, uint64(r.Mask))
			e.targets(refTarget, r.Target)
			e.targets(refOr, r.Or...)
			e.end(start)
			previous = r.Offset
		}
		e.end(start)
	}
}

func (e *encoder) targets(field byte, targets ...code.Target) {
	for i := range targets {
		t, start := &targets[i], e.begin(field)
		e.number(targetKind, uint64(t.Kind))
		e.signed(targetIndex, int64(t.Index))
		e.signed(targetOffset, t.Offset)
		e.text(targetName, t.Name)
		e.end(start)
	}
}

// record overwrites f, and returns the error that loading it gave when it was saved.
func (d decoder) record(want code.Facets, f *code.Function) (saved error) {
	f.Reset("", "")
	for d.next() {
		switch d.field {
		case functionName:
			f.Name = d.text()
		case functionArch:
			f.Arch = d.text()
		case functionBlock:
			i := f.AddBlock("", 0, nil)
			d.message().block(&f.Blocks[i])
		case functionConstant:
			i := f.AddConstant("", 0, nil).Index
			d.message().block(&f.Constants[i])
		case functionFact:
			d.message().fact(want, f)
		case functionUnknown:
			f.Unknown = d.text()
		case functionError:
			saved = errors.New(d.text())
		case functionWithoutDebug:
			if want&^code.Behaviour == 0 {
				f.Reset("", "")
				d.rest, saved = d.bytes, nil
			}
		default:
			d.unknown("function")
		}
	}
	return saved
}

func (d decoder) block(b *code.Block) {
	var offset uint32
	for d.next() {
		switch d.field {
		case blockName:
			b.Name = d.text()
		case blockAddress:
			b.Address = d.number
		case blockBytes:
			b.Bytes = d.bytes
		case blockAddressTaken:
			b.AddressTaken = d.number != 0
		case blockFollows:
			b.Follows = d.number
		case blockRef:
			r := d.message().ref()
			offset += r.Offset
			r.Offset = offset
			b.Refs = append(b.Refs, r)
		default:
			d.unknown("block")
		}
	}
}

func (d decoder) ref() (r code.Ref) {
	for d.next() {
		switch d.field {
		case refOffset:
			r.Offset = uint32(d.number)
		case refWidth:
			r.Width = uint16(d.number)
		case refKind:
			r.Kind = code.RefKind(d.number)
		case refMask:
			r.Mask = uint32(d.number)
		case refTarget:
			r.Target = d.message().target()
		case refOr:
			r.Or = append(r.Or, d.message().target())
		default:
			d.unknown("reference")
		}
	}
	return r
}

func (d decoder) target() (t code.Target) {
	for d.next() {
		switch d.field {
		case targetKind:
			t.Kind = code.TargetKind(d.number)
		case targetIndex:
			t.Index = int32(d.signed())
		case targetOffset:
			t.Offset = d.signed()
		case targetName:
			t.Name = d.text()
		default:
			d.unknown("target")
		}
	}
	return t
}

func (d decoder) fact(want code.Facets, f *code.Function) {
	f.AddFact(code.Code, "", "")
	fact := &f.Facts[len(f.Facts)-1]
	for d.next() {
		switch d.field {
		case factFacet:
			// Most facts are debug information, which is seldom wanted.
			if fact.Facet = code.Facet(d.number); (code.AllFacets &^ code.Behaviour &^ want).Has(fact.Facet) {
				f.Facts = f.Facts[:len(f.Facts)-1]
				return
			}
		case factName:
			fact.Name = d.text()
		case factValue:
			fact.Value = d.text()
		case factTarget:
			fact.Targets = append(fact.Targets, d.message().target())
		case factHeadline:
			fact.Headline = d.number != 0
		case factSince:
			fact.Since = code.Version(d.number)
		default:
			d.unknown("fact")
		}
	}
}
