package dotnet

import (
	"bytes"
	"slices"
	"sync"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// copies spares checking an assembly twice. A tree of applications has the same
// libraries in many folders, and a copy whose references lead to copies is as sound
// as the original.
type copies struct {
	mu    sync.Mutex
	sound map[metadata.GUID][]soundCopy // by MVID

	sameMetadata sync.Map // [2]*Module to bool
}

// A soundCopy is a file that had nothing to report. It may no longer be mapped.
type soundCopy struct {
	path     string
	readIL   bool            // else no method's body could have changed the answer
	bindings []*assemblyLink // by AssemblyRef row; nil for one that was not needed
}

// worthComparing leaves out the small ones, which are checked as quickly.
func worthComparing(m *Module) bool {
	const fewestReferences = 300
	return m.Metadata.Rows(metadata.MemberRef) >= fewestReferences && m.Metadata.Rows(metadata.File) == 0
}

func (c *copies) add(from *links, readIL bool) {
	if !worthComparing(from.Module) {
		return
	}
	mvid, sound := from.mvid(), soundCopy{from.Path, readIL, from.bindings()}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sound == nil {
		c.sound = map[metadata.GUID][]soundCopy{}
	}
	c.sound[mvid] = append(c.sound[mvid], sound)
}

// cover reports whether m, in a scope, is like one that was found sound.
func (c *copies) cover(m *Module, sc *scope, lacksFramework bool) bool {
	const mostTried = 4
	if !worthComparing(m) {
		return false
	}
	mvid := m.mvid()
	c.mu.Lock()
	earlier := c.sound[mvid]
	c.mu.Unlock()
	return slices.ContainsFunc(earlier[max(len(earlier)-mostTried, 0):], func(sound soundCopy) bool {
		// What is missing, even if nothing uses it, counts towards an absent framework.
		isMissing := func(link *assemblyLink) bool { return link != nil && link.in == nil }
		if lacksFramework && slices.ContainsFunc(sound.bindings, isMissing) {
			return false
		}
		if !c.bindAlike(sc, m, sound.bindings, map[*links]bool{}) {
			return false
		}
		original, err := m.library.load(sound.path)
		return err == nil && c.alike(m, original) && (!sound.readIL || sameIL(m, original))
	})
}

// sameIL takes two modules with equal metadata.
func sameIL(a, b *Module) bool {
	startA, ours, ok := a.allIL()
	if startB, theirs, _ := b.allIL(); ok && startA == startB && bytes.Equal(ours, theirs) && sameAddresses(a.Metadata, b.Metadata) {
		return true
	}
	for row := range a.Metadata.Rows(metadata.MethodDef) {
		x, err := a.body(metadata.MethodDef.Token(row + 1))
		y, otherErr := b.body(metadata.MethodDef.Token(row + 1))
		if err != nil || otherErr != nil || !bytes.Equal(x.Code, y.Code) || x.Locals != y.Locals || !slices.Equal(x.Clauses, y.Clauses) {
			return false
		}
	}
	return true
}

func sameAddresses(a, b *metadata.Reader) bool {
	for row := range a.Rows(metadata.MethodDef) {
		if a.Uint(metadata.MethodDefRVA, row+1) != b.Uint(metadata.MethodDefRVA, row+1) {
			return false
		}
	}
	return true
}

func (l *links) bindings() []*assemblyLink {
	bindings := make([]*assemblyLink, len(l.assemblies))
	for row := range bindings {
		bindings[row] = l.assemblies[row].Load()
	}
	return bindings
}

// bindAlike reports whether a scope gives the like of every assembly that another
// has needed so far, from one module on.
func (c *copies) bindAlike(sc *scope, from *Module, bindings []*assemblyLink, seen map[*links]bool) bool {
	if len(bindings) != int(from.Metadata.Rows(metadata.AssemblyRef))+1 {
		return false
	}
	for row, link := range bindings {
		if link == nil {
			continue
		}
		m, found := sc.TryResolve(referencedName(from.Metadata, uint32(row)))
		if found != (link.in != nil) || found && !c.alike(m, link.in.Module) {
			return false
		}
		if found && !seen[link.in] {
			if seen[link.in] = true; !c.bindAlike(sc, m, link.in.bindings(), seen) {
				return false
			}
		}
	}
	return from.Metadata.Rows(metadata.File) == 0 // its other modules have links of their own
}

// alike does not go by the MVID alone, since tools that rewrite an assembly keep it.
func (c *copies) alike(a, b *Module) bool {
	if a == b || a.mvid() != b.mvid() {
		return a == b
	}
	same, known := c.sameMetadata.Load([2]*Module{a, b})
	if !known {
		same = a.Metadata.Equal(b.Metadata)
		c.sameMetadata.Store([2]*Module{a, b}, same)
	}
	return same.(bool)
}
