package dotnet

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/dotnet/internal/pdb"
	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// A useFinder fills in who needs each failed reference of one module. It does
// no work until there is a problem.
type useFinder struct {
	*Module
	failed   map[metadata.Token]int
	problems []Problem
	known    map[[2]string]int // an index into problems, by kind and reference

	needs   [metadata.MethodSpec + 1][]uint32 // by table and row: an index into sets, or zero if not yet known
	sets    [][]int                           // the problems that a token runs into, through all it mentions
	seen    map[seenUse]bool
	symbols Symbols
	spare   metadata.Signature

	complete bool // every method body could be read
	warnings []string
}

// needsNothing is the index of the empty set.
const needsNothing = 1

type seenUse struct {
	problem int
	user    metadata.Token
	line    int // zero stands for any
}

// add returns the index of a problem, which may be known already.
func (f *useFinder) add(p Problem) int {
	if f.problems == nil {
		f.start()
	}
	key := [2]string{string(p.Kind), p.Reference}
	if _, ok := f.known[key]; !ok {
		f.known[key], f.problems = len(f.problems), append(f.problems, p)
	}
	return f.known[key]
}

// fail notes that every use of a token runs into a problem.
func (f *useFinder) fail(t metadata.Token, p Problem) {
	problem := f.add(p)
	f.failed[t] = problem
}

func (f *useFinder) start() {
	f.failed, f.known, f.seen, f.complete = map[metadata.Token]int{}, map[[2]string]int{}, map[seenUse]bool{}, true
	var err error
	if f.symbols, err = f.findSymbols(Options{Symbols: true}); err != nil && !errors.Is(err, pdb.ErrNone) {
		f.warnings = append(f.warnings, fmt.Sprintf("%s has no symbols: %v", f.Path, err))
	}
}

func (f *useFinder) needsOf(t metadata.Token) []int {
	if int(t.Table()) >= len(f.needs) || t.IsNil() || int(t.Row()) >= len(f.needs[t.Table()]) {
		return nil
	}
	n := &f.needs[t.Table()][t.Row()]
	if *n != 0 {
		return f.sets[*n]
	}
	*n = needsNothing
	var problems []int
	if problem, ok := f.failed[t]; ok {
		problems = []int{problem}
	}
	if t.Table() == metadata.MemberRef || t.Table() == metadata.MethodSpec {
		problems = union(problems, f.needsOf(f.Metadata.Parent(t)))
	}
	if t.Table() != metadata.TypeRef {
		problems = union(problems, f.signatureNeeds(t))
	}
	if len(problems) > 0 {
		*n, f.sets = uint32(len(f.sets)), append(f.sets, problems)
	}
	return problems
}

func (f *useFinder) signatureNeeds(t metadata.Token) (problems []int) {
	s, err := f.Metadata.Signature(f.spare, t)
	f.spare = nil // in use while this recurses
	f.complete = f.complete && err == nil
	for _, e := range s {
		if named := e.Token(); named != 0 {
			problems = union(problems, f.needsOf(named))
		}
	}
	f.spare = s
	return problems
}

func union(set, more []int) []int {
	for _, n := range more {
		if !slices.Contains(set, n) {
			set = append(set, n)
		}
	}
	return set
}

// declarations pairs each column that can name another assembly's type or member
// with the one that says whose declaration it is part of.
var declarations = [...]struct{ reference, owner metadata.Column }{
	{metadata.TypeDefExtends, 0},
	{metadata.EventType, 0},
	{metadata.InterfaceImplInterface, metadata.InterfaceImplClass},
	{metadata.MethodImplDeclaration, metadata.MethodImplBody},
	{metadata.GenericParamConstraintType, metadata.GenericParamConstraintOwner},
	{metadata.CustomAttributeConstructor, metadata.CustomAttributeParent},
}

// run finds the uses of the tokens that failed.
func (f *useFinder) run() {
	if len(f.failed) == 0 {
		return
	}
	r := f.Metadata
	f.sets = make([][]int, needsNothing+1)
	for _, t := range []metadata.Table{metadata.TypeRef, metadata.TypeSpec, metadata.MemberRef, metadata.MethodSpec, metadata.StandAloneSig} {
		f.needs[t] = make([]uint32, r.Rows(t)+1)
	}
	var harmless [1024]uint32 // some signatures of definitions that need nothing, as offsets in the heap
	for row := range r.Rows(metadata.MethodDef) {
		f.scanBody(metadata.MethodDef.Token(row + 1))
	}
	for _, c := range []metadata.Column{metadata.MethodDefSignature, metadata.FieldSignature} {
		for row := range r.Rows(c.Table()) {
			t, offset := c.Table().Token(row+1), r.Uint(c, row+1)
			known := &harmless[offset%uint32(len(harmless))]
			if *known == offset && offset != 0 {
				continue
			}
			if problems := f.signatureNeeds(t); len(problems) > 0 {
				f.record(problems, t, 0, false)
			} else {
				*known = offset
			}
		}
	}
	for _, d := range declarations {
		for row := uint32(1); row <= r.Rows(d.reference.Table()); row++ {
			problems := f.needsOf(r.Ref(d.reference, row))
			if owner := d.reference.Table().Token(row); d.owner == 0 {
				f.record(problems, owner, 0, false)
			} else if len(problems) > 0 {
				f.record(problems, r.Ref(d.owner, row), 0, false)
			}
		}
	}
}

func (f *useFinder) scanBody(method metadata.Token) {
	body, err := f.body(method)
	if err != nil && f.complete {
		f.complete = false
		f.warnings = append(f.warnings, fmt.Sprintf("%s: method %v: %v", f.Path, method, err))
	}
	for offset, t := range body.Tokens() {
		if problems := f.needsOf(t); len(problems) > 0 {
			f.record(problems, method, offset, t != body.Locals)
		}
	}
}

// record notes a use. One that is not at a statement adds nothing to those that are.
func (f *useFinder) record(problems []int, user metadata.Token, offset uint32, atStatement bool) {
	if len(problems) == 0 {
		return
	}
	user = f.declarer(user)
	var point metadata.SequencePoint
	if f.symbols != nil && user.Table() == metadata.MethodDef {
		points, _ := f.symbols.SequencePoints(user)
		point, _ = pdb.Line(points, offset)
	}
	for _, problem := range problems {
		anywhere, here := seenUse{problem, user, 0}, seenUse{problem, user, point.Line}
		if f.seen[here] || !atStatement && f.seen[anywhere] {
			continue
		}
		f.seen[anywhere], f.seen[here] = true, true
		use := Use{File: point.File, Line: point.Line}
		if name, _ := f.Metadata.FullName(user); user.Table() == metadata.MethodDef {
			use.Method = name
		} else {
			use.Declaration = name
		}
		f.problems[problem].UsedBy = append(f.problems[problem].UsedBy, use)
	}
}

// declarer goes up from a row that a reader would not know by name.
func (f *useFinder) declarer(t metadata.Token) metadata.Token {
	switch t.Table() {
	case metadata.InterfaceImpl:
		return f.Metadata.Ref(metadata.InterfaceImplClass, t.Row())
	case metadata.GenericParamConstraint:
		return f.Metadata.Parent(f.Metadata.Ref(metadata.GenericParamConstraintOwner, t.Row()))
	case metadata.Param, metadata.GenericParam:
		return f.Metadata.Parent(t)
	}
	return t
}
