package report

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/secret"
	"github.com/sonde-tools/sonde/stack"
)

// isUnmounted picks the tasks that are shown under their own kind's name. A virtual thread is a thread to its users.
func isUnmounted(t *stack.Thread) bool { return t.TID == 0 && t.Task != nil && !t.Virtual }

func noun(t *stack.Thread) string {
	if isUnmounted(t) {
		return strings.TrimSuffix(t.Task.Plural(), "s")
	}
	return "thread"
}

// census counts threads and tasks, as in "5 threads and 100 goroutines". A mounted task counts as both.
func census(all []*stack.Thread) string {
	threads, tasks := 0, map[string]int{}
	for _, t := range all {
		if !isUnmounted(t) {
			threads++
		}
		if t.Task != nil && !t.Virtual {
			tasks[t.Task.Kind]++
		}
	}
	text := Plural(threads, "thread")
	for _, kind := range slices.Sorted(maps.Keys(tasks)) {
		text += " and " + Plural(tasks[kind], noun(&stack.Thread{Task: &stack.Task{Kind: kind}}))
	}
	return text
}

// labelValue masks the value of a label that is named or looks like a secret.
func labelValue(label stack.Label, secrets secret.Policy) string {
	if !secrets.Show && secret.IsName(label.Key) {
		return secret.Mask
	}
	return secrets.Text(label.Value)
}

// labels prints the commonest labels of a group's tasks.
func (p *stackPrinter) labels(threads []*stack.Thread) {
	const most = 6
	counts := map[stack.Label]int{}
	for _, t := range threads {
		if t.Task != nil {
			for _, label := range t.Task.Labels {
				counts[label]++
			}
		}
	}
	labels := slices.SortedFunc(maps.Keys(counts), func(a, b stack.Label) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(a.Key, b.Key), cmp.Compare(a.Value, b.Value))
	})
	var words []string
	for i, label := range labels {
		if i == most && len(threads) > 1 {
			words = append(words, fmt.Sprintf("and %d more", len(labels)-most))
			break
		}
		word := Safe(label.Key + "=" + labelValue(label, p.Secrets))
		if counts[label] < len(threads) {
			word += fmt.Sprintf(" × %d", counts[label])
		}
		words = append(words, word)
	}
	if len(words) > 0 {
		fmt.Fprintf(p, "  labels %s\n", strings.Join(words, ", "))
	}
}

// creator prints the call that started a group's tasks.
func (p *stackPrinter) creator(threads []*stack.Thread) {
	task := threads[0].Task
	if task == nil || task.CreatedBy == nil {
		return
	}
	file := task.CreatedBy.File
	if !p.Full {
		file = path.Base(file)
	}
	text := fmt.Sprintf("created by %s  %s", Safe(task.CreatedBy.Function), p.cyan(Safe(fmt.Sprintf("%s:%d", file, task.CreatedBy.Line))))
	if task.Parent != 0 && !slices.ContainsFunc(threads, func(t *stack.Thread) bool { return t.Task.Parent != task.Parent }) {
		text += "  " + p.dim(fmt.Sprintf("in %s %d", task.Kind, task.Parent))
	}
	fmt.Fprintf(p, "  %s\n", text)
}

func (p *stackPrinter) indexAwaiters(d *stack.Dump) {
	var byID map[stack.ID]*stack.Thread
	for _, t := range d.Threads {
		if t.Task == nil || len(t.Task.AwaitedBy) == 0 {
			continue
		}
		if byID == nil {
			byID = make(map[stack.ID]*stack.Thread, len(d.Threads))
			for _, t := range d.Threads {
				byID[t.ID] = t
			}
		}
		if p.awaitedBy == nil {
			p.awaitedBy = map[*stack.Thread]*stack.Thread{}
		}
		p.awaitedBy[t] = byID[t.Task.AwaitedBy[0]]
	}
}

// awaiters prints who awaits a group's tasks.
func (p *stackPrinter) awaiters(threads []*stack.Thread) {
	var first *stack.Thread
	all, awaited := map[stack.ID]bool{}, 0
	for _, t := range threads {
		if by := p.awaitedBy[t]; by != nil {
			first, awaited = cmp.Or(first, by), awaited+1
			for _, id := range t.Task.AwaitedBy {
				all[id] = true
			}
		}
	}
	if first == nil {
		return
	}
	text := "awaited by " + threadName(first)
	if len(all) > 1 {
		text += fmt.Sprintf(" and %d more", len(all)-1)
	}
	if awaited < len(threads) {
		text = fmt.Sprint(awaited, " of them ", text)
	}
	fmt.Fprintf(p, "  %s\n", text)
}
