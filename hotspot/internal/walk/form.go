package walk

import (
	"cmp"
	"fmt"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A form is the state that a frame is in. It decides how the frame is named, and
// where its caller is found.
type form uint8

const (
	// anywhere is compiled code or a stub at any instruction. The lookahead has found its caller.
	anywhere form = iota
	// atSafepoint is compiled code at a call or a poll, with its blob's frame size.
	atSafepoint
	// wholeStub is a stub at a call, with its blob's frame size.
	wholeStub
	// interpreted is a whole interpreter frame.
	interpreted
	// halfBuilt is an interpreter frame that has its frame pointer, but not yet all its fixed slots.
	halfBuilt
	// frameless is the interpreter on its way into or out of a method. The lookahead has found its caller.
	frameless
	// entryFrame is the stub through which C++ code calls Java.
	entryFrame
	// upcall is the stub through which a foreign function calls Java.
	upcall
	// returnBarrier stands for the frames that a virtual thread has in the heap.
	returnBarrier
)

// An activation is a frame in generated code.
type activation struct {
	*site  // nil if what is at pc cannot be told
	cpu    *processor
	pc, sp process.Addr
	exact  bool // pc is not a return address
	fp     value
	from   arrival
	stack  process.Reader
	chunk  *vm.Chunk // if it is in the heap

	form form
	// ahead is the caller, where examining the frame has found it.
	ahead caller
	// heading has the scopes of the safepoint that compiled code is on its way to, if any.
	heading []scope
	// bcp is the register that may be ahead of the frame's own bytecode pointer, or zero.
	bcp process.Addr
	// operands is the register with the top of the operand stack, or zero.
	operands process.Addr
	// entering is the Method that the interpreter is making a frame for, or zero.
	entering process.Addr

	// Describing the frame sets call, its innermost bytecode, and in the interpreter, outermost.
	call      callSite
	outermost *method
	err       error
}

// A callSite is a bytecode of a method.
type callSite struct {
	method *method
	bci    int
}

func (a *activation) word(addr process.Addr) process.Addr { return a.stack.Pointer(addr) }

// returnAddress reads one, without its signature.
func (a *activation) returnAddress(addr process.Addr) process.Addr {
	return a.word(addr) &^ a.cpu.signature
}

func (a *activation) machine(regs *process.Regs) machine {
	return machine{cpu: a.cpu, pc: a.pc, regs: *regs, stack: a.stack.Memory}
}

// slot reads a word at a distance from the frame pointer.
func (a *activation) slot(offset int64) process.Addr { return a.word(a.fp.n + process.Addr(offset)) }

// fail records why the walk cannot go beyond the frame. The first reason stands.
func (a *activation) fail(err error) { a.err = cmp.Or(a.err, a.stack.Err, err) }

func (a *activation) fault() error { return cmp.Or(a.err, a.stack.Err) }

func (a *activation) arrivalAt(to caller, atCall bool) arrival {
	next := arrival{pc: to.pc, sp: to.sp, atCall: atCall, fpAt: to.fpAt}
	next.callee.blob, next.callee.pc, next.callee.sp, next.callee.method = a.blob, a.pc, a.sp, cmp.Or(a.outermost, a.root)
	return next
}

var errNoFramePointer = fmt.Errorf("%w: a Java frame needs the frame pointer", stack.ErrNoRegister)

// examine finds what code a frame is in, and its form.
func (s *Stepper) examine(a *activation, regs *process.Regs) {
	site, err := s.code.site(a.pc)
	if err == nil {
		a.site = site
		a.form, err = s.formOf(a, regs)
	}
	// This comes last, since code can be freed while it is read.
	if s.outdated(site) {
		a.site, err = nil, errCodeFreed
	}
	a.fail(err)
}

func (s *Stepper) formOf(a *activation, regs *process.Regs) (_ form, err error) {
	b := a.blob
	returnedToSafepoint := !a.exact && (a.from.atCall || a.settled)
	switch {
	case a.pc == s.code.callStubReturn && !a.exact:
		return entryFrame, nil
	case a.barrier && !a.exact:
		a.ahead, err = s.findEntryCaller(a)
		return returnBarrier, err
	case b.Kind == vm.InterpreterBlob && a.from.atCall:
		return interpreted, nil
	case b.Kind == vm.InterpreterBlob:
		return s.interpreterForm(a, regs)
	case b.Kind == vm.UpcallBlob && a.from.atCall:
		return upcall, nil
	case b.NMethod == nil && b.FrameSize > 0 && returnedToSafepoint:
		return wholeStub, nil
	case b.NMethod != nil && (returnedToSafepoint || a.deoptimizes(a.pc)):
		return atSafepoint, nil
	}
	a.ahead, a.heading, err = s.code.ahead(a.site, a.machine(regs))
	s.code.observe()
	return anywhere, err
}

// interpreterForm is for an interpreter frame that is not at a Java call or a
// call into the VM, and so may be half built or half gone.
func (s *Stepper) interpreterForm(a *activation, regs *process.Regs) (form, error) {
	shape, err := s.code.shape(a.codelet)
	if err != nil {
		return frameless, err
	}
	l := &s.code.layout
	method, sender := register(regs, a.cpu.method), register(regs, a.cpu.senderSP)
	if a.fp.known && anyContains(shape.nested, a.pc) {
		a.fp.n, method = a.slot(0), value{}
	}
	switch {
	case shape.frameless(a.pc):
		var entering bool
		a.ahead, entering, err = s.code.outsideFrame(shape, a.machine(regs))
		if entering {
			a.entering = method.n
		}
		return frameless, err
	case shape.isEntry() && a.fp.known && (a.sp > a.fp.n+process.Addr(l.MonitorTop) || a.pc < shape.filled):
		a.entering, a.ahead = method.n, a.callerAt(a.fp.n+2*word)
		// Where the slots are pushed, the caller's SP is the first.
		if a.sp < a.fp.n && a.pc >= shape.filled {
			sender = value{a.slot(l.SenderSP), true}
		}
		if a.ahead.sp = sender.n; !sender.known {
			err = stack.ErrNoRegister
		}
		return halfBuilt, err
	case !a.resumesInterpreter():
		a.bcp, a.operands = register(regs, a.cpu.bcp).n, register(regs, a.cpu.operands).n
	}
	return interpreted, nil
}

// errCodeFreed ends a walk: without the frame's code, not even its size is known.
var errCodeFreed = fmt.Errorf("%w: the JVM may have replaced this compiled code", stack.ErrOutdated)

// outdated reports whether a site, or the lack of one, may not be what the stack's copy saw.
func (s *Stepper) outdated(at *site) bool {
	if s.code.wasThere(at, s.copied) || !s.Moved() {
		return false
	}
	s.code.survey()
	return true
}
