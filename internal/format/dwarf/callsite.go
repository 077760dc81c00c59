package dwarf

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// This file reads call sites (3.4), which say what a caller passed.

// A callSite is a call that a function makes.
type callSite struct {
	// The callee is at address in the caller's file, or has a symbol's name, or is where target says.
	address uint64
	name    string
	target  Location

	arguments []argument
}

type argument struct {
	register  []byte // an expression that names it
	parameter uint64 // or the offset of the callee's entry for it
	value     Location
}

func (e entry) isCallSite() bool { return e.tag == tagCallSite || e.tag == tagGNUCallSite }

// callSites calls visit for those of a function, with those of the calls that were inlined in it.
func (e entry) callSites(visit func(entry)) error {
	c := e.unit.walk(e.offset)
	c.next()
	for more := c.next(); more; {
		if c.isCallSite() {
			visit(c.entry)
		}
		if c.tag == tagSubprogram {
			more = c.nextOutside()
		} else {
			more = c.next()
		}
	}
	return c.err()
}

// findCall returns the call that returns to an address, or an empty one.
func (s *subprogram) findCall(returnAddress uint64) *callSite {
	call := new(callSite)
	_ = s.callSites(func(e entry) { // what cannot be read gives no value
		if at, err := e.unit.address(e.get(atCallReturnPC, atLowPC)); err == nil && at == returnAddress && !e.isTailCall() {
			*call = e.callSite()
		}
	})
	return call
}

func (e entry) isTailCall() bool { return e.get(atCallTailCall, atGNUTailCall).present() }

func (e entry) callSite() (call callSite) {
	u := e.unit
	call.target = Location{unit: u, expression: e.get(atCallTarget, atGNUCallTarget).bytes}
	if origin, err := u.follow(e.get(atCallOrigin, atAbstractOrigin)); err == nil && origin.tag == tagSubprogram {
		if call.address = origin.entryAddress(); call.address == 0 {
			names, _, _ := origin.plainNames()
			call.name = cmp.Or(names.LinkageName, strings.TrimPrefix(names.Name, "*"))
		}
	}
	for child := range e.children(nil) {
		value := Location{unit: u, expression: child.get(atCallValue, atGNUCallValue).bytes}
		call.arguments = append(call.arguments, argument{child.get(atLocation).bytes, child.get(atCallParameter, atAbstractOrigin).number, value})
	}
	return call
}

// entryAddress returns where a function starts, or 0. A cold part comes second among its ranges.
func (e entry) entryAddress() uint64 {
	if ranges, _ := e.ranges(); len(ranges) > 0 {
		return ranges[0].Low
	}
	return 0
}

// argument returns the expression for what was passed in a register, or for a parameter of a unit. It may be empty.
func (c *callSite) argument(register []byte, u *Unit, parameter uint64) Location {
	for _, a := range c.arguments {
		if register != nil && bytes.Equal(asRegx(a.register), asRegx(register)) || register == nil && a.register == nil && a.value.unit == u && a.parameter == parameter {
			return a.value
		}
	}
	return Location{}
}

// asRegx gives the two ways to name a register one spelling.
func asRegx(expression []byte) []byte {
	if len(expression) == 1 && expression[0] >= 0x50 && expression[0] <= 0x6f {
		return []byte{0x90, expression[0] - 0x50}
	}
	return expression
}

// entered returns the call whose arguments the site's function was entered with, and where to evaluate them.
// That is the caller's call, or a tail call that its callee made. It is nil unless it surely is the one.
func (s *Site) entered(callee Activation) (*callSite, *Site, Activation) {
	caller, from := callee.Caller()
	if from == nil || s.mayReach(s.function, callee) {
		return nil, nil, nil
	}
	call := from.call()
	var targets []uint64 // in the callee's file
	switch {
	case call.address != 0:
		targets = []uint64{call.address + caller.Bias() - callee.Bias()}
	case call.name != "":
		targets = callee.Functions(call.name)
	default:
		if target, err := from.locator(call.target, caller, new(2)).value(); err == nil {
			targets = []uint64{target.bits - callee.Bias()}
		}
	}
	if slices.Contains(targets, s.Entry) {
		return call, from, caller
	}
	if len(targets) != 1 {
		return nil, nil, nil
	}
	between, _ := s.data.functionAt(targets[0])
	if between == nil {
		return nil, nil, nil
	}
	return s.onlyJump(between, callee), &Site{Entry: targets[0], data: s.data, function: between}, jumpedFrom{callee}
}

// onlyJump returns a function's tail call of the site's function, if that is the only way from one to the other.
func (s *Site) onlyJump(from *subprogram, in Activation) (only *callSite) {
	jumps, complete := from.tailCalls()
	for _, jump := range jumps {
		if only == nil && slices.Contains(jump.targets(in), s.Entry) {
			only = jump
		} else if s.mayReachBy([]*callSite{jump}, in) {
			return nil
		}
	}
	if !complete {
		return nil
	}
	return only
}

// jumpedFrom is a call that has ended in a tail call. Its frame and registers are gone, and its caller is its callee's.
type jumpedFrom struct{ Activation }

func (jumpedFrom) Register(uint16) (uint64, error)  { return 0, ErrOptimizedAway }
func (jumpedFrom) Load(uint64, int) (uint64, error) { return 0, ErrOptimizedAway }
func (jumpedFrom) EntryValues() *EntryValues        { return new(EntryValues) }
func (jumpedFrom) CFA() (uint64, error)             { return 0, ErrOptimizedAway }

// tailCalls returns those of the function, and whether the compiler says that they are all.
func (s *subprogram) tailCalls() ([]*callSite, bool) {
	s.jumpsOnce.Do(func() {
		err := s.callSites(func(e entry) {
			if e.isTailCall() {
				s.jumps = append(s.jumps, new(e.callSite()))
			}
		})
		s.allJumps = err == nil && s.get(atCallAllCalls, atCallAllTailCalls, atGNUAllCalls, atGNUAllTailCalls).present()
	})
	return s.jumps, s.allJumps
}

// targets returns where in its own module a call may go. There are none if it is indirect.
func (c *callSite) targets(in Activation) []uint64 {
	if c.address != 0 {
		return []uint64{c.address}
	}
	return in.Functions(c.name)
}

// mayReach reports whether tail calls may lead from a function to the site's.
func (s *Site) mayReach(from *subprogram, in Activation) bool {
	jumps, complete := from.tailCalls()
	return !complete || s.mayReachBy(slices.Clip(jumps), in)
}

func (s *Site) mayReachBy(jumps []*callSite, in Activation) bool {
	const mostJumps = 256
	var reached []uint64
	for i := 0; i < len(jumps); i++ {
		targets := jumps[i].targets(in)
		if len(targets) == 0 && !neverCallsBack(jumps[i].name) || slices.Contains(targets, s.Entry) || i == mostJumps {
			return true
		}
		for _, target := range targets {
			if slices.Contains(reached, target) {
				continue
			}
			function, _ := s.data.functionAt(target)
			if function == nil {
				return true
			}
			more, complete := function.tailCalls()
			if !complete {
				return true
			}
			reached, jumps = append(reached, target), append(jumps, more...)
		}
	}
	return false
}

// neverCallsBack knows the functions of other modules that a function most often ends in.
func neverCallsBack(name string) bool {
	return slices.Contains([]string{"free", "memcpy", "memset", "close", "pthread_mutex_unlock", "_ZdlPv", "_ZdlPvm", "_ZdaPv"}, name)
}
