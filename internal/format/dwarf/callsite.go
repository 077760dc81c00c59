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

// enteredBy reports whether the arguments of a call are surely those that the site's function was
// entered with. They are not if the call was of another function, which then jumped here.
func (s *Site) enteredBy(call *callSite, caller, callee Activation) bool {
	switch entry := s.Entry + callee.Bias(); {
	case call.address != 0:
		if call.address+caller.Bias() != entry {
			return false
		}
	case call.name != "":
		if !slices.Contains(callee.Functions(call.name), s.Entry) {
			return false
		}
	default:
		_, at := callee.Caller()
		if target, err := at.locator(call.target, caller, new(2)).value(); err != nil || target.bits != entry {
			return false
		}
	}
	s.function.jumpsOnce.Do(func() { s.function.mayJumpBack = s.mayJumpBack(callee) })
	return !s.function.mayJumpBack
}

// mayJumpBack reports whether tail calls may lead from the function to itself, with other arguments.
func (s *Site) mayJumpBack(in Activation) bool {
	const mostFunctions = 64
	reached := []uint64{s.Entry}
	for i := 0; i < len(reached); i++ {
		function, _ := s.data.functionAt(reached[i])
		if function == nil || i == mostFunctions || !function.get(atCallAllCalls, atCallAllTailCalls, atGNUAllCalls, atGNUAllTailCalls).present() {
			return true
		}
		unknown := false
		err := function.callSites(func(e entry) {
			if !e.isTailCall() {
				return
			}
			call := e.callSite()
			targets := []uint64{call.address}
			if call.address == 0 {
				targets = in.Functions(call.name)
			}
			unknown = unknown || len(targets) == 0 && !neverCallsBack(call.name) || slices.Contains(targets, s.Entry)
			for _, target := range targets {
				if !slices.Contains(reached, target) {
					reached = append(reached, target)
				}
			}
		})
		if unknown || err != nil {
			return true
		}
	}
	return false
}

// neverCallsBack knows the functions of other modules that a function most often ends in.
func neverCallsBack(name string) bool {
	return slices.Contains([]string{"free", "memcpy", "memset", "close", "pthread_mutex_unlock", "_ZdlPv", "_ZdlPvm", "_ZdaPv"}, name)
}
