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
			e.Text(functionError, err.Error())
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
	start := e.Begin(functionWithoutDebug)
	loaded = load(code.Behaviour)
	e.End(start)
	return loaded
}

func (e *encoder) function(f *code.Function) {
	e.Text(functionName, f.Name)
	e.Text(functionArch, f.Arch)
	e.blocks(functionBlock, f.Blocks)
	e.blocks(functionConstant, f.Constants)
	for i := range f.Facts {
		fact, start := &f.Facts[i], e.Begin(functionFact)
		e.Number(factFacet, uint64(fact.Facet))
		e.Text(factName, fact.Name)
		e.Text(factValue, fact.Value)
		e.targets(factTarget, fact.Targets...)
		e.Flag(factHeadline, fact.Headline)
		e.Number(factSince, uint64(fact.Since))
		e.End(start)
	}
	e.Text(functionUnknown, f.Unknown)
}

func (e *encoder) blocks(field byte, blocks []code.Block) {
	for i := range blocks {
		b, start := &blocks[i], e.Begin(field)
		e.Text(blockName, b.Name)
		e.Number(blockAddress, b.Address)
		e.Text(blockBytes, binread.View(b.Bytes))
		e.Flag(blockAddressTaken, b.AddressTaken)
		e.Number(blockFollows, b.Follows)
		var previous uint32
		for j := range b.Refs {
			r, start := &b.Refs[j], e.Begin(blockRef)
			e.Number(refOffset, uint64(r.Offset-previous)) // distances compress better
			e.Number(refWidth, uint64(r.Width))
			e.Number(refKind, uint64(r.Kind))
			e.Number(refMask, uint64(r.Mask))
			e.targets(refTarget, r.Target)
			e.targets(refOr, r.Or...)
			e.End(start)
			previous = r.Offset
		}
		e.End(start)
	}
}

func (e *encoder) targets(field byte, targets ...code.Target) {
	for i := range targets {
		t, start := &targets[i], e.Begin(field)
		e.Number(targetKind, uint64(t.Kind))
		e.Signed(targetIndex, int64(t.Index))
		e.Signed(targetOffset, t.Offset)
		e.Text(targetName, t.Name)
		e.End(start)
	}
}

// record overwrites f, and returns the error that loading it gave when it was saved.
func (d decoder) record(want code.Facets, f *code.Function) (saved error) {
	f.Reset("", "")
	for d.Next() {
		switch d.Field {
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
				d.Rest, saved = d.Bytes, nil
			}
		default:
			d.unknown("function")
		}
	}
	return saved
}

func (d decoder) block(b *code.Block) {
	var offset uint32
	for d.Next() {
		switch d.Field {
		case blockName:
			b.Name = d.text()
		case blockAddress:
			b.Address = d.Number
		case blockBytes:
			b.Bytes = d.Bytes
		case blockAddressTaken:
			b.AddressTaken = d.Number != 0
		case blockFollows:
			b.Follows = d.Number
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
	for d.Next() {
		switch d.Field {
		case refOffset:
			r.Offset = uint32(d.Number)
		case refWidth:
			r.Width = uint16(d.Number)
		case refKind:
			r.Kind = code.RefKind(d.Number)
		case refMask:
			r.Mask = uint32(d.Number)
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
	for d.Next() {
		switch d.Field {
		case targetKind:
			t.Kind = code.TargetKind(d.Number)
		case targetIndex:
			t.Index = int32(d.Signed())
		case targetOffset:
			t.Offset = d.Signed()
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
	for d.Next() {
		switch d.Field {
		case factFacet:
			// Most facts are debug information, which is seldom wanted.
			if fact.Facet = code.Facet(d.Number); (code.AllFacets &^ code.Behaviour &^ want).Has(fact.Facet) {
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
			fact.Headline = d.Number != 0
		case factSince:
			fact.Since = code.Version(d.Number)
		default:
			d.unknown("fact")
		}
	}
}
