package stack

import (
	"math"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/sonde-tools/sonde/internal/secret"
	"github.com/sonde-tools/sonde/process"
)

// The bounds on what is shown of variables, in every language.
const (
	// MaxStringBytes is how much of a string to read for Values.Quote. That shows
	// less, but must see where a credential in the part that it shows ends.
	MaxStringBytes = 1024
	maxStringShown = 200
	maxElements    = 16   // of a list or a structure
	maxDepth       = 2    // of lists and structures within each other
	maxLength      = 400  // of a list's text, after which no further element is read
	maxVars        = 1000 // of a frame
)

// Values is what an Inspector works with. Its methods word values alike for
// all languages, bound them, and mask secrets. It serves one frame at a time.
type Values struct {
	Frame *Frame
	// Cursor is the one given to NewScope, with the registers that were recovered for the frame.
	Cursor *Cursor
	// Memory is where to read values, on the stack or off it. It knows what was
	// copied with the thread, so that Add can mark a value that may have changed.
	// Read what never changes, such as a class's name, through the snapshot.
	Memory process.Memory

	thread *Thread
	// secretNames remembers secret.IsName, which is slow, for the few names that many frames share.
	secretNames *sync.Map
	secrets     secret.Policy
	memory      *valueMemory
	depth       int
	late        []varPlace // those that needed memory which was not copied with the thread
}

type varPlace struct {
	scope *Scope
	index int
}

// Add gives the frame its next variable, masked if it is named like a secret.
// Add each as soon as it is read: what Memory served since the last Add counts as its own.
func (v *Values) Add(variable Var) {
	s := v.Frame.Scope
	if len(s.Vars) == maxVars {
		s.Note = "only the first " + strconv.Itoa(maxVars) + " variables are shown"
		return
	}
	variable.Value = v.Masked(variable.Name, variable.Value)
	if v.memory.readLate {
		v.late = append(v.late, varPlace{s, len(s.Vars)})
	}
	s.Vars, v.memory.readLate = append(s.Vars, variable), false
}

// Unmoved tells that the runtime has checked, after adding the frame's variables, that
// its task has not run since it was walked. For a kernel thread, the walker checks that itself.
func (v *Values) Unmoved() {
	for len(v.late) > 0 && v.late[len(v.late)-1].scope == v.Frame.Scope {
		v.late = v.late[:len(v.late)-1]
	}
}

// NoRegister returns the note for a value whose register is not known. If the
// thread was read without a stop, and one is harmless, it is stopped and walked again.
func (v *Values) NoRegister() string {
	t := v.thread
	t.wantsRegisters = t.wantsRegisters || !v.Frame.Plumbing
	if t.Asleep() && t.NoStop != "" {
		return "its register is unknown without a stop, and " + t.NoStop
	}
	return "its register is unknown"
}

// Masked returns a value, or a mask if its name looks like a secret's. Use it
// for what has a name within a variable: a field, or the value of a dictionary's key.
func (v *Values) Masked(name, value string) string {
	if value != "" && v.isSecret(name) {
		return secret.Mask
	}
	return value
}

func (v *Values) isSecret(name string) bool {
	if v.secrets.Show {
		return false
	}
	isSecret, known := v.secretNames.Load(name)
	if !known {
		isSecret = secret.IsName(name)
		v.secretNames.Store(name, isSecret)
	}
	return isSecret.(bool)
}

// Field words one field of a structure for List, as in `port = 80`.
func (v *Values) Field(name, value string) string { return name + " = " + v.Masked(name, value) }

// Quote words a string, from its first MaxStringBytes or all of it. Cut says that it goes on.
// What is not printable UTF-8 is escaped, and credentials within it are masked.
func (v *Values) Quote(text string, cut bool) string {
	text = v.secrets.Text(text)
	if len(text) > maxStringShown {
		end := maxStringShown
		for end > maxStringShown-utf8.UTFMax && !utf8.RuneStart(text[end]) {
			end--
		}
		text, cut = text[:end], true
	}
	if cut {
		return strconv.Quote(text) + "…"
	}
	return strconv.Quote(text)
}

// List words n elements or fields between brackets, as in `[1, 2, … 98 more]`.
// It asks only for those that fit, and for none if it is nested too deeply, so a cycle is harmless.
func (v *Values) List(opening, closing string, n int, element func(i int) string) string {
	if n > 0 && v.depth == maxDepth {
		return opening + "…" + closing
	}
	v.depth++
	defer func() { v.depth-- }()
	var text strings.Builder
	var previous string
	text.WriteString(opening)
	for i := range n {
		if i > 0 {
			text.WriteString(", ")
		}
		if i == maxElements || text.Len() > maxLength {
			text.WriteString("… " + strconv.Itoa(n-i) + " more")
			break
		}
		next := element(i)
		if isOption := strings.HasPrefix(previous, `"-`) && !strings.Contains(previous, "="); isOption && v.isSecret(previous) {
			next = secret.Mask // a command line's "--password", "hunter2"
		}
		text.WriteString(next)
		previous = next
	}
	return text.String() + closing
}

// Float words a number of 32 or 64 bits in the fewest digits that read back as it.
func (*Values) Float(x float64, bits int) string {
	if size := math.Abs(x); size >= 1e-4 && size < 1e16 {
		return strconv.FormatFloat(x, 'f', -1, bits)
	}
	return strconv.FormatFloat(x, 'g', -1, bits)
}
