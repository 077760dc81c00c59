package report

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/secret"
	"github.com/sonde-tools/sonde/stack"
)

// This file encodes all of a thread but its frames. With many
// tasks, encoding/json's reflection would be a tenth of the command's time.

// threadHead appends a thread's object, and leaves it open.
func threadHead(dst []byte, t *stack.Thread, secrets secret.Policy) object {
	o := object(append(dst, '{')).key("id").quote(string(t.ID)).number("tid", t.TID)
	if t.NSTID != t.TID {
		o = o.number("ns_tid", t.NSTID)
	}
	o = o.text("name", t.Name).text("state", string(t.State)).text("managed_state", t.ManagedState)
	o = o.flag("daemon", t.Daemon).flag("virtual", t.Virtual)
	if t.Task != nil {
		o = o.open("task").task(t.Task, secrets).close()
	}
	o = o.milliseconds("cpu_ms", t.CPU)
	if t.Syscall != nil {
		o = o.text("syscall", t.Syscall.Name)
	}
	o = o.text("wait_channel", t.WaitChannel)
	if s := t.Signal; s != nil {
		o = o.open("signal").key("name").quote(s.Name).key("number").integer(s.Number).text("cause", s.Cause)
		if s.Fault {
			o = o.key("address").hex(uint64(s.Addr))
		}
		o = o.close()
	}
	o = o.text("exception", secrets.Text(t.Exception))
	if t.WaitingOn != nil {
		o = o.open("waiting_on").lock(t.WaitingOn).close()
	}
	o = o.holds(t.Holds).flag("unmoved", t.Unmoved).text("progress", string(t.Progress))
	return o.milliseconds("cpu_since_ms", t.CPUSince).text("truncated", t.Truncated)
}

func (o object) task(task *stack.Task, secrets secret.Policy) object {
	o = strconv.AppendUint(o.key("kind").quote(task.Kind).key("id"), task.ID, 10)
	if task.Parent != 0 {
		o = strconv.AppendUint(o.key("parent"), task.Parent, 10)
	}
	if f := task.CreatedBy; f != nil && (f.Function != "" || f.File != "" || f.Line != 0) {
		o = o.open("created_by").text("function", f.Function).text("file", f.File).number("line", f.Line).close()
	}
	if len(task.Labels) > 0 {
		labels := map[string]string{}
		for _, label := range task.Labels {
			labels[label.Key] = labelValue(label, secrets)
		}
		o = appendJSON(o.key("labels"), labels)
	}
	return list(o, "awaited_by", task.AwaitedBy, func(o object, id *stack.ID) object { return o.quote(string(*id)) })
}

func (o object) lock(l *stack.Lock) object {
	if l.Addr != 0 {
		o = o.key("lock").hex(uint64(l.Addr))
	}
	o = o.text("class", l.Class).number("owner", l.Owner).text("owner_name", l.OwnerName)
	o = o.text("owner_id", string(l.OwnerID)).number("owner_pid", l.OwnerPID).text("name", l.Name)
	if l.HasFD {
		o = o.key("fd").integer(l.FD)
	}
	return o.text("path", l.Path).text("peer", l.Peer).text("detail", cmp.Or(l.Detail, l.State)).flag("timed", l.Timed)
}

func (o object) holds(locks []stack.Lock) object {
	return list(o, "holds", locks, func(o object, l *stack.Lock) object { return append(o, '{').lock(l).close() })
}

// An object is JSON that ends within an object. The methods that take a key and a value leave out an empty one.
type object []byte

func (o object) key(key string) object {
	if o[len(o)-1] != '{' {
		o = append(o, ',')
	}
	return append(append(append(o, '"'), key...), `":`...)
}

func (o object) open(key string) object { return append(o.key(key), '{') }
func (o object) close() object          { return append(o, '}') }
func (o object) integer(n int) object   { return strconv.AppendInt(o, int64(n), 10) }

func (o object) hex(n uint64) object {
	return append(strconv.AppendUint(append(o, `"0x`...), n, 16), '"')
}

func (o object) quote(text string) object {
	if !isPlain(text) || strings.IndexByte(text, '"') >= 0 || strings.IndexByte(text, '\\') >= 0 {
		return appendJSON(o, text)
	}
	return append(append(append(o, '"'), text...), '"')
}

func (o object) text(key, text string) object {
	if text == "" {
		return o
	}
	return o.key(key).quote(text)
}

func (o object) number(key string, n int) object {
	if n == 0 {
		return o
	}
	return o.key(key).integer(n)
}

func (o object) flag(key string, set bool) object {
	if !set {
		return o
	}
	return append(o.key(key), "true"...)
}

func (o object) milliseconds(key string, d time.Duration) object {
	if milliseconds(d) == 0 {
		return o
	}
	return strconv.AppendFloat(o.key(key), milliseconds(d), 'f', -1, 64)
}

func list[T any](o object, key string, items []T, item func(object, *T) object) object {
	if len(items) == 0 {
		return o
	}
	o = append(o.key(key), '[')
	for i := range items {
		if i > 0 {
			o = append(o, ',')
		}
		o = item(o, &items[i])
	}
	return append(o, ']')
}
