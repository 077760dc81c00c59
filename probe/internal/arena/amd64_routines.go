package arena

import "github.com/sonde-tools/sonde/internal/isa/x86"

// The registers that the routines use.
const (
	rax, rcx, rdx, rsi, rdi = x86.RAX, x86.RCX, x86.RDX, x86.RSI, x86.RDI
	rsp                     = x86.RSP
)

// flags stands for the status flags in amd64Saved: AH from lahf, and OF in AL.
const flags = x86.NoReg

// amd64Saved is what a routine pushes, in order. A Row tells how much of it is on the stack.
var amd64Saved = [...]x86.Reg{rax, flags, rcx, rdx, rsi, rdi}

const (
	// redZone is the stack below SP that a function may use without moving SP.
	redZone = 128
	// stubDepth is how far a stub moves SP before it calls a routine: past the red zone, and one argument.
	stubDepth = redZone + 8
)

func (a amd64Writer) stub(routine *label) {
	a.moveSP(-redZone)
	a.state.Depth = redZone
	a.raw(0x68) // push
	a.code = append(a.code, imm32(a.index*recordSize)...)
	a.state.Depth = stubDepth
	a.call(routine)
	a.moveSP(stubDepth)
	a.state.Depth = 0
}

func (a amd64Writer) entryRoutine() { (&amd64Routine{amd64Writer: a}).entry() }
func (a amd64Writer) exitRoutine()  { (&amd64Routine{amd64Writer: a}).exit() }

type amd64Routine struct {
	amd64Writer
	done label
}

// argument is the offset of the function's record within a slot.
func (r *amd64Routine) argument() operand { return at(rsp, 8*int(r.state.Saved)+8) }

// functionSP addresses where SP was before the stub.
func (r *amd64Routine) functionSP() operand { return at(rsp, 8*int(r.state.Saved)+8+stubDepth) }

// enter saves registers, and leaves the counters' address in rdx.
func (r *amd64Routine) enter() {
	r.state = Row{}
	saved := amd64Saved[:]
	if !r.Timed {
		saved = saved[:len(saved)-1]
	}
	for _, register := range saved {
		if register == flags { // pushf and popf would cost more than all the rest
			r.raw(0x9f)             // lahf
			r.raw(0x0f, 0x90, 0xc0) // seto %al
			register = rax
		}
		r.raw(0x50 + byte(register)) // push
		r.state.Saved++
	}
	r.constant(rdx, r.CountersAddr+r.PageSize)
	r.op(opLoad, rdx, at(rdx, 0))
	r.op(opTest, rdx, reg(rdx))
	r.jumpIf(equal, &r.done)
}

func (r *amd64Routine) leave() {
	r.bind(&r.done)
	saved := r.state.Saved
	for ; r.state.Saved > 0; r.state.Saved-- {
		if register := amd64Saved[r.state.Saved-1]; register != flags {
			r.raw(0x58 + byte(register)) // pop
			continue
		}
		r.op(opLoad16, rax, at(rsp, 0))
		r.raw(0x04, 0x7f) // add $127, %al: overflows if OF was set
		r.raw(0x9e)       // sahf
		r.moveSP(8)
	}
	r.raw(0xc3)           // ret
	r.state.Saved = saved // for the slow paths, which follow
}

// findSlot leaves the thread's slot in rdx, and the function's record in rcx.
// The result writes its slow path.
func (r *amd64Routine) findSlot(counts bool) (slowPath func()) {
	var try, search, next label
	owner := indexed(rdx, rcx, 3, r.ownersOffset())
	if r.NoTLS {
		r.raw(0xf3, 0x48, 0x0f, 0xae, 0xc1) // rdfsbase %rcx
	} else {
		r.raw(0x64, 0x48, 0x8b, 0x0c, 0x25, 0, 0, 0, 0) // mov %fs:0, %rcx
	}
	r.op(opLea, rsi, at(rcx, notAThread+1))
	r.unary(opShiftRight, reg(rcx), 12)
	r.op(opMulBy32, rcx, reg(rcx), 0xb1, 0x79, 0x37, 0x9e) // Fibonacci hashing
	r.unary(opShiftRight, reg(rcx), byte(32-r.hashBits()))
	r.bind(&try)
	r.op(opCompare, rsi, owner)
	r.jumpIf(notEqual, &search)
	locate := func() {
		r.op(opMulBy, rcx, reg(rcx), imm32(r.slotSize())...)
		r.op(opLea, rdx, indexed(rdx, rcx, 0, r.slotsOffset()))
		r.op(opLoad, rcx, r.argument())
		r.op(opAdd, rcx, reg(rdx))
	}
	locate()
	return func() {
		r.bind(&search)
		r.unary(opCompareSmall, owner, 0)
		r.jumpIf(notEqual, &next)
		r.op(opXor32, rax, reg(rax))
		r.op(opExchange, rsi, owner)
		r.jump(&try)
		r.bind(&next)
		r.unary(opIncrement, reg(rcx))
		r.unary(opCompareTo, reg(rcx), imm32(r.owners())...)
		r.jumpIf(below, &try)
		if counts {
			locate()
			r.unary(opLockedIncrement, at(rcx, recordCalls))
		}
		r.jump(&r.done)
	}
}

// readClock leaves the time-stamp counter in rax, and overwrites rdx.
func (r *amd64Routine) readClock() {
	r.raw(0x0f, 0x31) // rdtsc
	r.unary(opShiftLeft, reg(rdx), 32)
	r.op(opOr, rax, reg(rdx))
}

// findCall leaves the call's key in rax and its place in rsi, and moves the
// slot to rdi. The place is in the record, unless another call has that.
func (r *amd64Routine) findCall(mayBeNew bool) {
	var found label
	r.op(opLoad, rdi, reg(rdx))
	r.op(opLea, rax, r.functionSP())
	r.op(opLea, rsi, at(rcx, recordCall))
	if mayBeNew {
		r.unary(opCompareSmall, at(rsi, callKey), 0)
		r.jumpIf(equal, &found)
	}
	r.op(opCompare, rax, at(rsi, callKey))
	r.jumpIf(equal, &found)
	r.op(opLoad, rsi, reg(rax))
	r.unary(opAnd, reg(rsi), imm32((nestedCalls-1)*16)...)
	r.op(opLea, rsi, indexed(rdi, rsi, 1, r.calls()))
	if !mayBeNew {
		r.op(opCompare, rax, at(rsi, callKey))
		r.jumpIf(notEqual, &r.done) // it began before the probe, or its place was taken
	}
	r.bind(&found)
}

func (r *amd64Routine) entry() {
	r.enter()
	if r.Stacks > 0 {
		r.waitForStack()
	}
	slowPath := r.findSlot(true)
	r.unary(opIncrement, at(rcx, recordCalls))
	if r.Timed {
		r.findCall(true)
		r.op(opStore, rax, at(rsi, callKey)) // first, so that a signal handler finds the place taken
		r.op(opLoad, rax, at(rcx, recordTotal))
		r.op(opStore, rax, at(rsi, callTotal))
		r.readClock()
		r.op(opStore, rax, at(rsi, callStart))
	}
	r.leave()
	slowPath()
}

func (r *amd64Routine) exit() {
	var positive, counted label
	r.enter()
	slowPath := r.findSlot(false)
	r.findCall(false)
	r.readClock()
	r.op(opSub, rax, at(rsi, callStart))
	r.jumpIf(notSign, &positive) // the thread may have moved to a processor whose clock is behind
	r.op(opXor32, rax, reg(rax))
	r.bind(&positive)
	r.constant(rdx, r.TickScale)
	r.unary(opMul, reg(rdx))
	r.op(opShrd, rdx, reg(rax), scaleBits)

	// The total becomes what it was at entry plus this call, which replaces
	// what the recursive calls within it have added.
	r.op(opLoad, rdx, at(rsi, callTotal))
	r.unary(opSet, at(rsi, callKey), imm32(0)...)
	r.op(opAdd, rdx, reg(rax))
	r.op(opCompare, rdx, at(rcx, recordTotal))
	r.jumpIf(belowOrEqual, &counted)
	r.op(opStore, rdx, at(rcx, recordTotal))
	r.bind(&counted)

	r.unary(opOrSmall, reg(rax), 1)
	r.op(opBSR, rax, reg(rax))
	r.op(opAdd, rax, r.argument())
	r.unary(opIncrement, indexed(rdi, rax, 3, r.histograms()))
	r.leave()
	slowPath()
}

// waitForStack takes a ticket, if there are any, and spins until sonde has
// walked the thread or has stopped saying that it will.
func (r *amd64Routine) waitForStack() {
	var spin, served, none label
	r.unary(opCompareSmall, at(rdx, stacksWanted), 0)
	r.jumpIf(lessOrEqual, &none)
	r.unary(opSet, reg(rax), imm32(-1)...)
	r.op(opFetchAdd, rax, at(rdx, stacksWanted))
	r.op(opTest, rax, reg(rax))
	r.jumpIf(lessOrEqual, &none)
	r.op(opLea, rcx, indexed(rdx, rax, 3, r.ticketsOffset()))
	r.op(opLoad, rsi, reg(rdx))
	r.op(opStore, rsp, at(rcx, 0))
	r.bind(&spin)
	r.raw(0xf3, 0x90) // pause
	r.op(opCompare, rsp, at(rcx, 0))
	r.jumpIf(notEqual, &served)
	r.readClock()
	r.op(opCompare, rax, at(rsi, stacksUntil))
	r.jumpIf(below, &spin)
	r.unary(opSet, at(rcx, 0), imm32(TicketLapsed)...)
	r.bind(&served)
	r.op(opLoad, rdx, reg(rsi))
	r.bind(&none)
}
