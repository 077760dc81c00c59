package ptrace

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
)

// This file is what passes between sonde and its helper. Both are one binary, so
// there are no versions. Threads stand still while it is coded, so there is no reflection.

type operation int

const (
	opHello operation = iota
	opStop
	opHoldAll
	opEdit
	opBorrow
	opCall
	opRelease
	opGuard
)

// An order is an operation, with those of the fields that it takes.
type order struct {
	op       operation
	first    bool // of its hold
	flag     bool
	patience time.Duration
	addr     uint64
	path     string
	tids     []int
	edits    []Edit
	calls    []Call
}

type answer struct {
	err      error
	flag     bool
	pause    time.Duration
	threads  []Thread
	gates    []Edit
	results  []uint64
	programs [][]byte
}

func (o *order) code(c *codec) {
	integer(c, &o.op)
	c.bool(&o.first)
	c.bool(&o.flag)
	integer(c, &o.patience)
	integer(c, &o.addr)
	text(c, &o.path)
	list(c, &o.tids, integer)
	list(c, &o.edits, codeEdit)
	list(c, &o.calls, func(c *codec, call *Call) {
		integer(c, &call.Number)
		for i := range call.Args {
			integer(c, &call.Args[i])
		}
		text(c, &call.String)
		c.bool(&call.Opens)
	})
}

func (a *answer) code(c *codec) {
	c.error(&a.err)
	c.bool(&a.flag)
	integer(c, &a.pause)
	list(c, &a.threads, func(c *codec, t *Thread) {
		integer(c, &t.TID)
		integer(c, &t.State)
		integer(c, &t.PC)
		integer(c, &t.SP)
		text(c, &t.Regs)
		integer(c, &t.TLS)
		c.bool(&t.GroupStop)
	})
	list(c, &a.gates, codeEdit)
	list(c, &a.results, integer)
	list(c, &a.programs, text)
}

func codeEdit(c *codec, e *Edit) {
	integer(c, &e.TID)
	integer(c, &e.Addr)
	text(c, &e.Data)
}

// A codec writes the values that it is shown, or with a reader fills them in.
type codec struct {
	out []byte
	in  *binread.Reader
}

type coder interface{ code(*codec) }

const lengthSize = 4

func appendFrame(out []byte, m coder) []byte {
	start := len(out)
	c := codec{out: append(out, make([]byte, lengthSize)...)}
	m.code(&c)
	binary.LittleEndian.PutUint32(c.out[start:], uint32(len(c.out)-start-lengthSize))
	return c.out
}

// cutFrame decodes the first frame, if data holds all of it, and returns what follows.
func cutFrame(data []byte, m coder) (rest []byte, ok bool) {
	r := binread.New("message", data)
	frame := r.Sub(uint64(r.U32()))
	if r.Err() != nil {
		return data, false
	}
	m.code(&codec{in: &frame})
	return r.Rest(), true
}

func integer[T ~int | ~int64 | ~uint64](c *codec, v *T) {
	if c.in != nil {
		*v = T(c.in.ULEB())
	} else {
		c.out = binary.AppendUvarint(c.out, uint64(*v))
	}
}

func (c *codec) bool(v *bool) {
	n := 0
	if *v {
		n = 1
	}
	integer(c, &n)
	*v = n != 0
}

func text[T ~string | ~[]byte](c *codec, v *T) {
	size := uint64(len(*v))
	if integer(c, &size); c.in == nil {
		c.out = append(c.out, *v...)
	} else if size > 0 {
		*v = T(append([]byte(nil), c.in.Bytes(size)...))
	}
}

func list[T any](c *codec, v *[]T, each func(*codec, *T)) {
	n := uint64(len(*v))
	if integer(c, &n); c.in != nil && n > 0 {
		*v = make([]T, c.in.Count(n, 1))
	}
	for i := range *v {
		each(c, &(*v)[i])
	}
}

// error keeps an error's text, and which of a few kinds it is of.
func (c *codec) error(err *error) {
	kinds := [...]error{ErrGone, ErrLapsed, ErrStuck, ErrTaken, advice.ErrAdvised}
	var message string
	var set int
	if *err != nil {
		message = (*err).Error()
		for i, kind := range kinds {
			if errors.Is(*err, kind) {
				set |= 1 << i
			}
		}
	}
	text(c, &message)
	if integer(c, &set); c.in == nil || message == "" {
		return
	}
	remote := &remoteError{message: message}
	for i, kind := range kinds {
		if set&(1<<i) != 0 {
			remote.kinds = append(remote.kinds, kind)
		}
	}
	*err = remote
}

type remoteError struct {
	message string
	kinds   []error
}

func (e *remoteError) Error() string   { return e.message }
func (e *remoteError) Unwrap() []error { return e.kinds }
