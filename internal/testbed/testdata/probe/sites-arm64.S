// Functions whose entries and exits are hard to patch. Each takes a number and returns one.
// They fill pages of their own, which are guarded if all of the program is built for BTI.
#define BEGIN(name) .globl name; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#define SIGN paciasp; .cfi_negate_ra_state
#define AUTHENTICATE autiasp; .cfi_negate_ra_state
#define PUSH(a, b) stp a, b, [sp, -16]!; .cfi_adjust_cfa_offset 16; .cfi_rel_offset a, 0; .cfi_rel_offset b, 8
#define POP(a, b) ldp a, b, [sp], 16; .cfi_adjust_cfa_offset -16; .cfi_restore a; .cfi_restore b

	.data
	.p2align 3
seven:	.quad 7
to_leaf: .quad leaf

	.text
	.p2align 12
	.globl sites_start, sites_end
sites_start:
BEGIN(leaf)
	bti c
	add x0, x0, x0, lsl 1
	ret
END(leaf)

BEGIN(site_page)
	adrp x16, seven
	ldr x16, [x16, :lo12:seven]
	add x0, x0, x16
	ret
END(site_page)

BEGIN(site_address)
	adr x17, eleven
	ldr x1, [x17]
	add x0, x0, x1
	ret
END(site_address)

// Its data looks like a return and a tail call.
BEGIN(site_literal)
	ldrsw x16, 1f
	ldr w1, 2f
	add x0, x0, x16
	add x0, x0, x1
	tbz x0, 62, 3f
	b 3f
	bl leaf  // as if it never returned
1:	ret
2:	.word 0x14100000
3:	ret
END(site_literal)

BEGIN(site_vector)
	ldr q0, eleven
	mov x1, v0.d[1]
	add x0, x0, x1
	ret
END(site_vector)

BEGIN(site_branch)
	tbz x0, 0, 1f
	add x0, x0, 100
	ret
1:	ret
END(site_branch)

BEGIN(site_return)
	ret
END(site_return)

// Its first instruction is both a landing pad and the signing.
BEGIN(site_signed)
	SIGN
	PUSH(x29, x30)
	bl leaf
	POP(x29, x30)
	AUTHENTICATE
	ret
END(site_signed)

// Here the probe moves the signing.
BEGIN(site_signed_late)
	bti c
	SIGN
	PUSH(x29, x30)
	bl leaf
	POP(x29, x30)
	AUTHENTICATE
	b leaf
END(site_signed_late)

BEGIN(site_tail)
	bti c
	cmp x0, 2
	b.lo leaf
	tbnz x0, 0, leaf
	adrp x16, to_leaf
	ldr x16, [x16, :lo12:to_leaf]
	br x16
END(site_tail)

// Its loops start at its landing pad and just after it, and must not count as calls.
BEGIN(site_loop)
1:	bti c
2:	lsr x0, x0, 1
	tbnz x0, 1, 1b
	cbnz x0, 2b
	add x0, x0, 3
	ret
END(site_loop)

// It starts with an exclusive pair, on the word at its second argument.
BEGIN(site_exclusive)
1:	ldaxr x2, [x1]
	cmp x2, 3
	b.eq leaf
	add x2, x2, x0
	stlxr w3, x2, [x1]
	cbnz w3, 1b
	mov x0, x2
	ret
END(site_exclusive)

// A switch with no frame, as gcc makes it, and then a tail call through a register.
BEGIN(site_switch)
	bti c
	and x1, x0, 3
	adrp x2, cases
	add x2, x2, :lo12:cases
	ldrb w2, [x2, x1]
	adr x1, 1f
	add x2, x1, w2, sxtb 2
	br x2
1:	bti j
	add x0, x0, 1000
2:	bti j
	ret
3:	bti j
	add x0, x0, 2000
	ret
4:	bti j
	adrp x16, to_leaf
	ldr x16, [x16, :lo12:to_leaf]
	br x16
END(site_switch)
	.section .rodata
cases:	.byte 0, (2b - 1b) / 4, (3b - 1b) / 4, (4b - 1b) / 4
	.text

// The linker has moved one of its instructions away, as it does for Cortex-A53's errata.
BEGIN(site_veneer)
	add x0, x0, 1
	b veneer
back:	ret
END(site_veneer)
BEGIN(veneer)
	lsl x0, x0, 2
	b back
END(veneer)

BEGIN(too_short)
	bti c
END(too_short)

BEGIN(jumped_into)
	bti c
inside:	add x0, x0, 13
	ret
END(jumped_into)

BEGIN(jumps_in)
	bti c
	b inside
END(jumps_in)

BEGIN(untimed)
	bti c
	adr x1, 1f
	br x1
1:	bti j
	ret
END(untimed)

// Its caller has pushed something, as the PLT does for the loader.
BEGIN(not_called)
	bti c
	.cfi_adjust_cfa_offset 16
	add sp, sp, 16
	.cfi_adjust_cfa_offset -16
	ret
END(not_called)

// keeps does nothing, through an entry and an exit.
BEGIN(keeps)
	nop
	nop
	ret
END(keeps)

// state_survives(flags) fills the registers, calls keeps, and returns 1 if nothing changed.
#define EACH .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18
BEGIN(state_survives)
	PUSH(x29, x30)
	ubfiz x29, x0, 28, 4
	msr nzcv, x29
	EACH
	mov x\n, 0x5a00 + \n
	.endr
	bl keeps
	mrs x30, nzcv
	eor x29, x29, x30
	EACH
	mov x30, 0x5a00 + \n
	eor x30, x30, x\n
	orr x29, x29, x30
	.endr
	cmp x29, 0
	cset x0, eq
	POP(x29, x30)
	ret
END(state_survives)

	.p2align 4
eleven:	.quad 11, 17
	.p2align 12
sites_end:

	.section .note.GNU-stack, "", %progbits
	.section .note.gnu.property, "a"  // built for BTI and pointer authentication
	.p2align 3
	.long 4, 16, 5
	.asciz "GNU"
	.long 0xc0000000, 4, 3, 0
