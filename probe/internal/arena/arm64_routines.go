package arena

import "github.com/sonde-tools/sonde/internal/isa/arm64"

// The routines do what x86-64's do, with branches that test a register, so the flags need no saving.
//
// They need almost no barrier. A slot is written by one thread, and passes to another only with
// its thread pointer, after the kernel has ended the first. sonde's last reading of the counters
// follows a stop, which orders it after every store. The ticket is the one exception.

func (a *arm64Writer) entryRoutine() { (&arm64Routine{arm64Writer: a}).entry() }
func (a *arm64Writer) exitRoutine()  { (&arm64Routine{arm64Writer: a}).exit() }

type arm64Routine struct {
	*arm64Writer
	done label
}

// enter saves registers, and leaves the counters' address in x16.
func (r *arm64Routine) enter() {
	for r.state = (Row{Saved: 2}); r.state.Saved < mostSaved; r.state.Saved += 2 {
		pair := arm64Saved[r.state.Saved:]
		r.emit(arm64.StorePair(pair[0].reg, pair[1].reg, arm64.SP, pair[0].at))
	}
	r.load(x16, r.CountersAddr+r.PageSize)
	r.emit(arm64.LoadWord(x16, x16, 0))
	r.aimed(arm64.IfZero(x16), &r.done)
}

func (r *arm64Routine) leave() {
	r.bind(&r.done)
	for pair := arm64Saved[2:]; len(pair) > 0; pair = pair[2:] {
		r.emit(arm64.LoadPair(pair[0].reg, pair[1].reg, arm64.SP, pair[0].at))
	}
	r.emit(arm64.LoadWord(x16, arm64.SP, frameLink), arm64.JumpTo(x16))
}

// offset sets a register to another plus a constant.
func (r *arm64Routine) offset(to, from arm64.Reg, by int) {
	r.load(to, uint64(by))
	r.emit(arm64.AddShifted(to, from, to, 0))
}

// add adds to the word at an address, and leaves what it held in x0. It overwrites x1 and x2.
// Even a thread's own count takes an atomic: a signal handler could call the function between a load and a store.
func (r *arm64Routine) add(addr arm64.Reg, value int) {
	if r.Atomics {
		r.load(x0, uint64(value))
		r.emit(arm64.FetchAdd(x0, x0, addr))
		return
	}
	var again label
	r.bind(&again)
	r.emit(arm64.LoadExclusive(x0, addr), arm64.AddSmall(x1, x0, value), arm64.StoreExclusive(x2, x1, addr))
	r.aimed(arm64.IfNotZero(x2), &again)
}

// findSlot leaves the thread's slot in x16, and the function's record in x17.
// The result writes its slow path.
func (r *arm64Routine) findSlot(counts bool) (slowPath func()) {
	var try, search, next label
	r.emit(arm64.ThreadPointer(x0), arm64.AddSmall(x0, x0, notAThread+1))
	r.load(x1, 0x9e3779b97f4a7c15) // Fibonacci hashing
	r.emit(arm64.MultiplyAdd(x1, x0, x1, arm64.ZR), arm64.Field(x1, x1, 64-r.hashBits(), r.hashBits()))
	r.bind(&try)
	r.load(x2, r.CountersAddr+uint64(r.ownersOffset()))
	r.emit(arm64.AddShifted(x2, x2, x1, 3), arm64.LoadWord(x3, x2, 0), arm64.Subtract(x3, x3, x0))
	r.aimed(arm64.IfNotZero(x3), &search)
	locate := func() {
		r.load(x16, r.CountersAddr+uint64(r.slotsOffset()))
		r.load(x2, uint64(r.slotSize()))
		r.emit(arm64.MultiplyAdd(x16, x1, x2, x16), arm64.AddShifted(x17, x16, x17, recordShift))
	}
	locate()
	return func() {
		r.bind(&search)
		r.emit(arm64.LoadWord(x3, x2, 0))
		r.aimed(arm64.IfNotZero(x3), &next)
		if r.Atomics {
			r.emit(arm64.CompareAndSwap(x3, x0, x2))
		} else {
			r.emit(arm64.LoadExclusive(x3, x2))
			r.aimed(arm64.IfNotZero(x3), &try)
			r.emit(arm64.StoreExclusive(x3, x0, x2))
		}
		r.jump(&try)
		r.bind(&next)
		r.emit(arm64.AddSmall(x1, x1, 1))
		r.offset(x3, x1, -r.owners())
		r.aimed(arm64.IfNegative(x3), &try)
		if counts {
			locate()
			r.add(x17, 1)
		}
		r.jump(&r.done)
	}
}

// findCall leaves the call's key in x0, and its place in x1.
func (r *arm64Routine) findCall(mayBeNew bool) {
	var found label
	r.emit(arm64.AddSmall(x0, arm64.SP, frameSize), arm64.AddSmall(x1, x17, recordCall), arm64.LoadWord(x2, x1, callKey))
	if mayBeNew {
		r.aimed(arm64.IfZero(x2), &found)
	}
	r.emit(arm64.Subtract(x2, x2, x0))
	r.aimed(arm64.IfZero(x2), &found)
	r.offset(x2, x16, r.calls())
	r.emit(arm64.Field(x1, x0, 4, nestedCallBits), arm64.AddShifted(x1, x2, x1, callShift))
	if !mayBeNew {
		r.emit(arm64.LoadWord(x2, x1, callKey), arm64.Subtract(x2, x2, x0))
		r.aimed(arm64.IfNotZero(x2), &r.done) // it began before the probe, or its place was taken
	}
	r.bind(&found)
}

func (r *arm64Routine) entry() {
	r.enter()
	if r.Stacks > 0 {
		r.waitForStack()
	}
	slowPath := r.findSlot(true)
	r.add(x17, 1) // recordCalls
	if r.Timed {
		r.findCall(true)
		r.emit(arm64.StoreWord(x0, x1, callKey)) // first, so that a signal handler finds the place taken
		// With no isb, as rdtsc has no fence, the clock may be read some instructions early.
		r.emit(arm64.LoadWord(x3, x17, recordTotal), arm64.VirtualCount(x2), arm64.StorePair(x2, x3, x1, callStart))
	}
	r.leave()
	slowPath()
}

func (r *arm64Routine) exit() {
	var counted label
	r.enter()
	slowPath := r.findSlot(false)
	r.findCall(false)
	r.emit(arm64.VirtualCount(x0), arm64.LoadPair(x2, x3, x1, callStart), arm64.StoreWord(arm64.ZR, x1, callKey))
	r.emit(arm64.Subtract(x0, x0, x2), arm64.AtLeastZero(x0, x0))
	r.load(x2, r.TickScale)
	r.emit(arm64.MultiplyHigh(x1, x0, x2), arm64.MultiplyAdd(x0, x0, x2, arm64.ZR), arm64.ShiftPair(x0, x1, x0, scaleBits))

	// The total becomes what it was at entry plus this call.
	r.emit(arm64.AddShifted(x3, x3, x0, 0), arm64.LoadWord(x2, x17, recordTotal), arm64.Subtract(x2, x3, x2))
	r.aimed(arm64.IfNegative(x2), &counted)
	r.emit(arm64.StoreWord(x3, x17, recordTotal))
	r.bind(&counted)

	// The bucket is 63 less the leading zeros, and the record's offset is its histogram's in words.
	r.emit(arm64.SetLowBit(x0, x0), arm64.LeadingZeros(x0, x0), arm64.Subtract(x17, x17, x16), arm64.Subtract(x17, x17, x0))
	r.offset(x3, x16, r.histograms()+63*8)
	r.emit(arm64.AddShifted(x3, x3, x17, 3))
	r.add(x3, 1)
	r.leave()
	slowPath()
}

// waitForStack takes a ticket, if there are any, and spins until sonde has
// walked the thread or has stopped saying that it will.
func (r *arm64Routine) waitForStack() {
	var spin, over label
	unlessPositive := func() {
		r.emit(arm64.AddSmall(x1, x0, -1))
		r.aimed(arm64.IfNegative(x1), &over)
	}
	r.emit(arm64.LoadWord(x0, x16, stacksWanted))
	unlessPositive()
	r.add(x16, -1) // stacksWanted
	unlessPositive()
	r.offset(x1, x16, r.ticketsOffset())
	// The release orders the ticket after the thread's stores to its stack, which sonde reads once it sees the ticket.
	r.emit(arm64.AddShifted(x1, x1, x0, 3), arm64.AddSmall(x2, arm64.SP, 0), arm64.StoreRelease(x2, x1))
	r.bind(&spin)
	r.emit(arm64.Yield, arm64.LoadWord(x0, x1, 0), arm64.Subtract(x0, x0, x2))
	r.aimed(arm64.IfNotZero(x0), &over)
	r.emit(arm64.VirtualCount(x0), arm64.LoadWord(x3, x16, stacksUntil), arm64.Subtract(x0, x0, x3))
	r.aimed(arm64.IfNegative(x0), &spin)
	r.emit(arm64.Set(x0, TicketLapsed), arm64.StoreWord(x0, x1, 0))
	r.bind(&over)
}
