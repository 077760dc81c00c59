package coreclr

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/dotnet/internal/pdb"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/stack"
)

// A site is all that is known of one PC in managed code. Threads share it.
type site struct {
	code   *vm.Code
	method *vm.Method
	part   int
	frame  x86.Frame
	// afterCall says that the bytes before the PC are a call.
	afterCall bool
	// routine is set for the native functions that are walked here. They have no code or method.
	routine routine

	function, signature, tier, note string
	file                            string
	line                            int

	// stamp identifies code that can be freed. It is nil for other code.
	stamp []byte
	// problem is why the site has no frame.
	problem error

	// These are read when first wanted.
	roots   atomic.Pointer[siteRoots]
	vars    atomic.Pointer[siteVars]
	context atomic.Pointer[contextSlot]
}

// newSite returns the site of a PC in a section, or nil if no method holds it.
// After an error the site has only its problem.
func newSite(v *vm.View, section *vm.Section, pc stack.PC) *site {
	s := &site{code: v.CodeAt(section, pc.Lookup())}
	if s.code != nil {
		s.part = s.code.PartAt(pc.Lookup())
		s.findFrame(v, pc)
		if section.Collectible {
			s.stamp = v.Stamp(s.code)
		}
	}
	if v.Err != nil {
		return &site{problem: v.Err, note: v.Err.Error()}
	}
	if s.code == nil {
		return nil
	}
	// A frame without a name still leads to its callers.
	names := v.Fork()
	names.Lenient = v.Target.Core != ""
	if s.method = names.Method(s.code.Method); names.Err != nil {
		s.method, s.note = nil, "the method is unknown: "+names.Err.Error()
		return s
	}
	s.name(names, pc)
	return s
}

func (s *site) isWhole() bool { return s != nil && s.method != nil && s.tier != vm.UnknownTier }

func (s *site) findFrame(v *vm.View, pc stack.PC) {
	const longestEpilog = 32 // of pops and a jump
	part, at := s.code.Parts[s.part], pc.Addr()
	s.frame = v.UnwindInfo(part).FrameAt(uint32(at - part.Start))
	if !s.frame.Known() && v.Err == nil {
		v.Err = fmt.Errorf("the unwind info at %v is corrupt", part.UnwindInfo)
	}
	code := v.Fork()
	if !pc.IsExact() {
		start := max(part.Start, at-longestCall)
		s.afterCall = x86.EndsInCall(code.Bytes(start, int(at-start))) || code.Err != nil
		return
	}
	next := v.Bytes(at, int(min(part.End-at, longestEpilog)))
	if frame, ok := codeinfo.EpilogFrame(next, uint32(at-s.code.Start), uint32(s.code.Size())); ok {
		s.frame = frame
	}
}

func (s *site) name(v *vm.View, pc stack.PC) {
	m := s.method
	s.function, s.signature, s.tier = m.Function(), signature(v, m), v.Tier(s.code, m).Name
	var notes []string
	switch {
	case m.Kind == vm.Dynamic:
		notes = append(notes, "dynamic method")
	case m.Kind == vm.ILStub:
		notes = append(notes, "IL stub")
	case m.Stub != "":
		notes = append(notes, m.Stub)
	case !m.Token.IsNil() && m.Type.Module.Metadata == nil:
		s.function = ""
		notes = append(notes, fmt.Sprintf("method %v of %s, whose metadata cannot be read", m.Token, m.Type.Module.Name))
	case !m.Token.IsNil():
		if err := s.findLine(v, pc); err != nil {
			notes = append(notes, "the line is unknown: "+err.Error())
		}
	}
	if s.part > 0 {
		notes = append(notes, "exception handler")
	}
	s.note = strings.Join(notes, "; ")
}

// signature returns a method's generic arguments and parameters, as in "<T=string>(string, int32)".
func signature(v *vm.View, m *vm.Method) string {
	parameters, _ := v.Signature(m)
	return m.Bindings() + parameters
}

func (s *site) findLine(v *vm.View, pc stack.PC) error {
	symbols := s.method.Type.Module.Symbols()
	if symbols == nil {
		return nil
	}
	bounds, err := v.DebugInfo(s.code).Bounds()
	if v.Err != nil {
		return v.Err
	} else if err != nil {
		return err
	}
	offset, ok := codeinfo.ILOffset(bounds, uint32(pc.Lookup()-s.code.Start))
	if !ok {
		return nil
	}
	points, err := symbols.SequencePoints(s.method.Token)
	if point, ok := pdb.Line(points, offset); ok {
		s.file, s.line = strings.Clone(point.File), point.Line
	}
	return err
}

// current reports whether a site of collectible code still describes what is at its address.
func (s *site) current(v *vm.View) bool {
	if !bytes.Equal(v.Stamp(s.code), s.stamp) {
		return false
	}
	now := v.Block(s.code.Section, s.code.Start)
	if now == nil || now.Method != s.code.Method || s.method == nil {
		return false
	}
	m := v.Method(now.Method)
	return v.Err == nil && m.Name == s.method.Name && m.Type.Name == s.method.Type.Name && m.Token == s.method.Token
}
