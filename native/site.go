package native

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/cfi"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/internal/symbols"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A site is all that is known of one PC. Thousands of threads share a few
// dozen PCs, so the rule and the names are found once for each.
type site struct {
	pc     stack.PC
	loaded *process.Module // nil outside any module

	once      mapfile.Once
	isCode    bool
	afterCall bool // a call instruction ends at the PC
	module    *module
	kind      stack.Kind
	named     stack.PC // the PC to name it by
	rule      rule

	namesOnce mapfile.Once
	names     []symbols.Location
}

// A rule steps from the frames of one site to their callers.
type rule func(s *stepper, c *stack.Cursor) error

func fail(err error) rule { return func(*stepper, *stack.Cursor) error { return err } }

func (r *Runtime) site(pc stack.PC) *site {
	r.mu.RLock()
	s := r.sites[pc]
	r.mu.RUnlock()
	if s == nil {
		r.mu.Lock()
		if s = r.sites[pc]; s == nil {
			s = &site{pc: pc, named: pc, loaded: r.target.ModuleAt(pc.Lookup())}
			r.sites[pc] = s
		}
		r.mu.Unlock()
	}
	s.once.Do(func() { s.rule = r.findRule(s) })
	return s
}

// fileAddr returns the address to look the site up by in its module's tables.
func (s *site) fileAddr() uint64 { return uint64(s.named.Lookup() - s.loaded.Bias) }

func (r *Runtime) findRule(s *site) rule {
	code := r.codeAround(s.pc.Addr())
	s.isCode, s.afterCall = r.target.MappingAt(s.pc.Lookup()).MayHoldCode(), code.followsCall(r.target.Arch)
	if code.isSignalReturn(r.target.Arch, s.pc.IsExact()) {
		s.kind, s.isCode = stack.Signal, true
		return stepSignal
	}
	if !s.isCode {
		// A JIT may have its page writable just now. Otherwise the processor faulted on arriving here.
		if s.isCode = !s.pc.IsExact() && s.loaded == nil && s.afterCall; !s.isCode {
			return stepBadCall
		}
	}
	noRule := fmt.Errorf("no unwind rule for %v", s.pc.Addr())
	if s.loaded == nil {
		return byFramePointer(noRule, code.frameless(r.target.Arch, s.pc))
	}
	m := r.module(s.loaded)
	s.module = m
	if !s.pc.IsExact() && len(code.before) > 0 && !s.afterCall {
		// makecontext and its kin plant a function's start as the outermost return address.
		at := uint64(s.pc.Addr() - m.Bias)
		if fde, found, _ := m.fde(at); found && fde.Start == at && !fde.CIE.Signal {
			s.named = stack.Exact(s.pc.Addr())
			return fail(stack.ErrBottom)
		}
	}
	fde, found, err := m.fde(s.fileAddr())
	if found {
		var row cfi.Row
		if row, err = cfi.RowAt(&fde, s.fileAddr()); err == nil {
			if fde.CIE.Signal {
				s.kind = stack.Signal
			}
			return cfiRule(s, &fde, &row)
		}
	}
	if _, fileErr := modulefile.Of(m.Module); fileErr != nil {
		// Nothing says that this code keeps a frame pointer, and most libraries' does not.
		return fail(fmt.Errorf("%w: %w", noRule, fileErr))
	}
	if err != nil {
		noRule = fmt.Errorf("%w: %w", noRule, err)
	}
	step := r.ruleWithoutTables(s, byFramePointer(noRule, code.frameless(r.target.Arch, s.pc)))
	if s.pc.IsExact() && bytes.Contains(code.before, []byte("\x0f\x05")) && strings.Contains(r.names(s)[0].Function, "clone") {
		return afterClone(step)
	}
	return step
}

func (r *Runtime) names(s *site) []symbols.Location {
	s.namesOnce.Do(func() {
		switch {
		case s.kind == stack.Signal || !s.isCode:
		case s.module != nil:
			s.names = s.module.names().Locate(s.fileAddr())
		default:
			if name, ok := r.perfMap().Find(uint64(s.pc.Lookup())); ok {
				s.names = []symbols.Location{{Function: name}}
			}
		}
		if len(s.names) == 0 {
			s.names = make([]symbols.Location, 1)
		}
	})
	return s.names
}
