// Package generator writes families of small programs that differ by one edit, so
// that running them says which builds a comparison must not call the same.
//
// A program is a few fragments, from the file for its language in fragments/. That
// file starts with what every program needs, and each fragment with "== its name".
// A fragment defines run@, which prints what the fragment's edits can change, and
// never anything that depends on where the linker happened to put things. In it,
//
//	@            is the fragment's number in the program
//	«a|b|c»      is one of these; all that start with the same "k:" choose alike
//	«#» «.» «$»  are an integer, a fraction and a word
//	«x»          is an expression of the unsigned variable x
//	⟦a ;; b⟧     are these, in any order
//
// A line that starts with "//compile:" or "//link:" adds flags to that step.
package generator

import (
	"embed"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

//go:embed fragments
var files embed.FS

// A Language is the fragments of one language.
type Language struct {
	Names     []string // of the fragments
	prelude   string   // in which RUN stands for the calls of all fragments
	fragments []string
}

// Load returns the language whose files have an extension: "c", "cc", "rs" or "go".
func Load(extension string) (*Language, error) {
	text, err := files.ReadFile("fragments/" + extension + ".txt")
	parts := strings.Split(string(text), "\n== ")
	l := &Language{prelude: parts[0]}
	for _, part := range parts[1:] {
		name, body, _ := strings.Cut(part, "\n")
		l.Names, l.fragments = append(l.Names, name), append(l.fragments, body)
	}
	return l, err
}

// A Program is one member of a family.
type Program struct {
	Source        string
	Compile, Link []string // flags
}

// Family returns up to n programs, of one fragment among some others. Each after
// the first differs from the first by one edit to that fragment.
func (l *Language) Family(random *rand.Rand, fragment, n int) []Program {
	const mostOthers = 3
	chosen := slices.DeleteFunc(random.Perm(len(l.fragments)), func(i int) bool { return i == fragment })[:random.IntN(mostOthers+1)]
	position := random.IntN(len(chosen) + 1)
	chosen = slices.Insert(chosen, position, fragment)
	templates := make([]*template, len(chosen))
	for i, index := range chosen {
		templates[i] = parse(random, strings.ReplaceAll(l.fragments[index], "@", strconv.Itoa(i)))
	}

	family, subject := []Program{l.program(templates)}, templates[position]
	for _, k := range random.Perm(len(subject.knobs)) {
		// Two other settings of one knob are also one edit apart.
		knob := subject.knobs[k]
		original := knob.setting
		for step := 1; step < min(knob.settings, 3) && len(family) < n; step++ {
			knob.setting = (original + step) % knob.settings
			family = append(family, l.program(templates))
		}
		knob.setting = original
	}
	return family
}

func (l *Language) program(templates []*template) (p Program) {
	var calls, body strings.Builder
	for i, t := range templates {
		fmt.Fprintf(&calls, "run%d(); ", i)
		body.WriteString("\n" + t.render())
	}
	p.Source = strings.Replace(l.prelude, "RUN", calls.String(), 1) + body.String() + "\n"
	for line := range strings.Lines(p.Source) {
		if flags, ok := strings.CutPrefix(line, "//compile:"); ok {
			p.Compile = append(p.Compile, strings.Fields(flags)...)
		} else if flags, ok := strings.CutPrefix(line, "//link:"); ok {
			p.Link = append(p.Link, strings.Fields(flags)...)
		}
	}
	return p
}

// A knob is one thing that an edit can change.
type knob struct{ setting, settings int }

// A template is a fragment, with a setting for each of its knobs.
type template struct {
	text    string
	knobs   []*knob
	choices []choice // for each «» in the text
	orders  []*knob  // for each ⟦⟧
}

type choice struct {
	*knob
	texts []string
}

const (
	choicePattern = `«(?:([a-z]):)?([^»]*)»`
	orderPattern  = `(?s)⟦(.*?)⟧`
)

func parse(random *rand.Rand, text string) *template {
	t, named := &template{text: text}, map[string]*knob{}
	newKnob := func(settings int) *knob {
		t.knobs = append(t.knobs, &knob{random.IntN(settings), settings})
		return t.knobs[len(t.knobs)-1]
	}
	for _, match := range regexp.MustCompile(choicePattern).FindAllStringSubmatch(text, -1) {
		name, texts := match[1], alternatives(random, match[2])
		if name == "" || named[name] == nil {
			named[name] = newKnob(len(texts))
		}
		t.choices = append(t.choices, choice{named[name], texts})
	}
	for _, match := range regexp.MustCompile(orderPattern).FindAllString(text, -1) {
		orders := 1
		for n := range strings.Count(match, ";;") + 1 {
			orders *= n + 1
		}
		t.orders = append(t.orders, newKnob(orders))
	}
	return t
}

func (t *template) render() string {
	choices, orders := t.choices, t.orders
	text := regexp.MustCompile(choicePattern).ReplaceAllStringFunc(t.text, func(string) string {
		c := choices[0]
		choices = choices[1:]
		return c.texts[c.setting]
	})
	return regexp.MustCompile(orderPattern).ReplaceAllStringFunc(text, func(match string) (ordered string) {
		rest, setting := strings.Split(strings.Trim(match, "⟦⟧"), ";;"), orders[0].setting
		for orders = orders[1:]; len(rest) > 0; {
			i := setting % len(rest)
			ordered, setting = ordered+rest[i], setting/len(rest)
			rest = slices.Delete(rest, i, i+1)
		}
		return ordered
	})
}

func alternatives(random *rand.Rand, text string) []string {
	var all []string
	switch text {
	case "#": // with those that look like padding, text or an address
		all = strings.Fields("0 1 2 3 7 65 100 144 256 4096 4198400 4210752 1094861636")
	case ".":
		all = strings.Fields("0.0 0.3 0.35 1.0 2.5 20.2 1e10 0.30000001")
	case "$":
		all = strings.Fields("a ab west northwest southwest left LEFT a-rather-long-word-of-some-forty-letters")
	case "x":
		all = []string{expression(random, 1), expression(random, 2), expression(random, 2)}
	default:
		return strings.Split(text, "|")
	}
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all[:3]
}

// expression returns one that all four languages read alike, and that is small enough not to overflow.
func expression(random *rand.Rand, depth int) string {
	if depth == 0 {
		return "x"
	}
	operator, right := []string{"+", "*", "^", "&", "|", "/", "%", ">>"}[random.IntN(8)], strconv.Itoa(1+random.IntN(9))
	if random.IntN(2) == 0 && strings.Contains("+^&|", operator) {
		right = expression(random, depth-1)
	}
	return "(" + expression(random, depth-1) + " " + operator + " " + right + ")"
}
