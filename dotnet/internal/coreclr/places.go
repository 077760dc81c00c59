package coreclr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// siteVars are the variables that are in scope at a site.
type siteVars struct {
	vars []placedVar
	// note says why some or all are missing.
	note string
}

// A placedVar is a variable with the places that the JIT recorded for it at one site. It may have none.
type placedVar struct {
	vm.Variable
	argument bool
	places   []codeinfo.Place
}

func (s *site) variables(v *vm.View, pc stack.PC) *siteVars {
	if known := s.vars.Load(); known != nil {
		return known
	}
	found, err := s.readVariables(v, pc)
	if err != nil {
		return &siteVars{note: err.Error()}
	}
	s.vars.Store(found)
	return found
}

func (s *site) readVariables(v *vm.View, pc stack.PC) (*siteVars, error) {
	arguments, locals, err := v.Variables(s.method)
	if err != nil {
		return nil, err
	}
	info, at := v.DebugInfo(s.code), uint32(pc.Lookup()-s.code.Start)
	bounds, boundsErr := info.Bounds()
	recorded, varsErr := info.Vars()
	prolog := v.UnwindInfo(s.code.Parts[s.part]).PrologSize()
	if err := cmp.Or(v.Err, boundsErr, varsErr); err != nil {
		return nil, err
	}
	// The places count from a frame that is whole. Optimised code has no mark where its prolog ends.
	mark := codeinfo.ILMark(bounds, at)
	if pc.Lookup() < s.code.Parts[s.part].Start+process.Addr(prolog) || pc.IsExact() && (mark == codeinfo.Prolog || mark == codeinfo.Epilog) {
		return &siteVars{note: "it is just being entered or left, so its variables have no places"}, nil
	}
	places := map[int][]codeinfo.Place{}
	for _, r := range recorded {
		if r.Start <= at && at < r.End {
			places[int(r.Number)] = append(places[int(r.Number)], r.Place)
		}
	}
	found := new(siteVars)
	for i, argument := range arguments {
		if argument.Name == "" {
			argument.Name = fmt.Sprint("arg", i)
		}
		found.vars = append(found.vars, placedVar{argument, true, places[i]})
	}
	symbols := s.method.Type.Module.Symbols()
	var named []metadata.Local
	if symbols != nil {
		named = symbols.Locals(s.method.Token)
	}
	il, hasIL := codeinfo.ILOffset(bounds, at)
	for slot, local := range locals {
		placed := placedVar{local, false, places[len(arguments)+slot]}
		names := slices.DeleteFunc(slices.Clone(named), func(l metadata.Local) bool { return l.Index != slot })
		inScope := slices.IndexFunc(names, func(l metadata.Local) bool { return hasIL && l.Start <= il && il < l.End })
		switch {
		case symbols == nil && placed.places != nil:
			placed.Name = fmt.Sprint("local", slot)
		case inScope >= 0 && (len(names) == 1 || s.isUnoptimized()): // only then is the IL offset exact
			placed.Name = names[inScope].Name
		}
		// The compiler's own have no name, or one that no program could have.
		if placed.Name != "" && !strings.HasPrefix(placed.Name, "CS$") {
			found.vars = append(found.vars, placed)
		}
	}
	return found, nil
}

func (s *site) isUnoptimized() bool { return strings.HasPrefix(s.tier, "tier0") }

// siteRoots are the references that a frame has at a site. If they are not whole, more may be live.
type siteRoots struct {
	roots []codeinfo.Root
	whole bool
}

func (s *site) liveRoots(v *vm.View, pc stack.PC) *siteRoots {
	if known := s.roots.Load(); known != nil {
		return known
	}
	found := new(siteRoots)
	if info := v.GCInfo(s.code); v.Err == nil {
		found.roots, found.whole = info.Roots(uint32(pc.Addr()-s.code.Start), pc.IsExact())
		s.roots.Store(found)
	}
	return found
}

// frameBase is what the places in a frame count from.
type frameBase struct {
	sp, fp, callerSP process.Addr
	hasFP            bool
}

// slot returns the address of a place on the stack.
func (b frameBase) slot(p codeinfo.Place) (process.Addr, bool) {
	offset := process.Addr(p.Offset)
	switch {
	case p.Kind == codeinfo.FromCaller:
		return b.callerSP + offset, b.callerSP != 0
	case p.Kind == codeinfo.FromRegister && p.Register == x86.RSP:
		return b.sp + offset, b.sp != 0
	case p.Kind == codeinfo.FromRegister && p.Register == x86.RBP:
		return b.fp + offset, b.hasFP
	}
	return 0, false
}
