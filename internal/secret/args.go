package secret

import (
	"path"
	"slices"
	"strings"
)

// Args returns a command line in which only what is known to be harmless shows: the program,
// options' names, paths that exist, a main class or script, small numbers, addresses, a few
// plain words, and the runtime's own options.
func (p Policy) Args(args []string) []string {
	if p.Show {
		return args
	}
	r := reader{Policy: p}
	shown := slices.Clone(args)
	for i, arg := range args {
		switch {
		case i == 0 && strings.ContainsAny(arg, " \t\n") && !p.view.has(arg): // a title that the process gave itself
			shown[i] = r.words(arg)
		case i > 1 && isShell(args[i-2]) && among("-c -ec -lc", args[i-1]):
			shown[i] = p.line(arg)
			r.previous = ""
		default:
			shown[i] = r.next(arg)
		}
	}
	return shown
}

// line is Args for a command line in one string.
func (p Policy) line(text string) string { return (&reader{Policy: p}).words(text) }

// A reader takes the words of one command line in turn.
type reader struct {
	Policy
	started  bool
	previous string
	runtime  string // "java" or "script", from such a program's name until its main class or script
	launches bool   // the program runs another, which is yet to come
	glues    bool   // the program takes a password with no space after its option
}

func (r *reader) words(text string) string {
	words := strings.Fields(text)
	quoted := false // a quotation may be one password of many words, and there is no telling where it ends
	for i, word := range words {
		words[i] = Mask
		if !quoted {
			words[i] = r.next(word)
		}
		quoted = quoted || strings.ContainsAny(word, `"'\`)
	}
	return strings.Join(slices.CompactFunc(words, func(a, b string) bool { return a == Mask && b == Mask }), " ")
}

func (r *reader) next(word string) string {
	shown := r.show(word)
	if mayBeProgram := !r.started || r.launches; mayBeProgram && shown == word {
		r.runtime = runtimeOf(word)
		r.launches = r.runtime == "" && (r.launches || among(launchers, path.Base(word)))
	}
	r.glues = r.glues || gluesPassword(word)
	r.started, r.previous = true, word
	return shown
}

func (r *reader) show(word string) string {
	name, value, assigns := strings.Cut(word, "=")
	switch {
	case !r.started && !assigns && !isOption(word) && !strings.Contains(word, "@"):
		return word
	case !r.started && r.view.has(word), r.isMain(word):
		return word
	case r.runtime == "java" && among(javaOptionsWithValue, r.previous) && isPlain(word, "=") && !isOption(word):
		return word
	case r.started && takesPassword(r.previous):
		return r.afterPasswordOption(word)
	case isOption(word):
		return r.option(word)
	case r.isHarmless(word):
		return word
	case assigns && isVariable(name) && value != "" && value[0] != '=': // and is not padded Base64
		return name + "=" + r.value(name, value)
	}
	return maskURL(word)
}

// isMain reports whether word is the main class or script. The runtime's own options end there.
func (r *reader) isMain(word string) bool {
	switch {
	case r.runtime == "" || isOption(word) || !isPlain(word, "") || strings.Contains(word, ":"):
		return false
	case r.runtime == "java" && among(javaOptionsWithValue, r.previous):
		return false
	case r.runtime == "script" && takesPassword(r.previous):
		return false
	case r.runtime == "script" && r.previous != "-m" && !among(scriptExtensions, path.Ext(word)):
		if !isOption(r.previous) && !among(plainWords, word) {
			r.runtime = "" // a script of any other name shows only if it exists
		}
		return false
	}
	r.runtime = ""
	return true
}

// afterPasswordOption masks all but the next option, and the path of a file that holds the password.
func (r *reader) afterPasswordOption(word string) string {
	name, _, _ := strings.Cut(word, "=")
	switch {
	case strings.HasPrefix(name, "--") && consistsOf(name, lower+"-."), len(r.previous) == 2 && len(word) == 2 && isOption(word):
		return r.option(word)
	case strings.Contains(word, "/") && r.view.has(word):
		return word
	}
	return Mask
}

func (r *reader) option(word string) string {
	if shown, ok := r.javaOption(word); ok {
		return shown
	}
	end := len(word) - len(strings.TrimLeft(word, nameCharacters))
	name, rest := word[:end], word[end:]
	switch {
	case !strings.HasPrefix(word, "--") && len(word) > 2 && !r.isOneDashName(name): // a letter and its value, as in -j8
		if letter, value := word[:2], word[2:]; takesPassword(letter) || !r.isHarmless(value) {
			return letter + Mask
		}
		return word
	case rest == "":
		return word
	case rest[0] == '=' || rest[0] == ':':
		return name + rest[:1] + r.value(name, rest[1:])
	}
	return name[:min(2, len(name))] + Mask
}

// isOneDashName tells a name such as -verbose from an option with its value, such as -psecret.
func (r *reader) isOneDashName(name string) bool {
	switch {
	case len(name) <= 2 || r.glues:
		return false
	case name[1] == 'D': // a property, for java, maven or cmake
		return true
	case strings.Contains(passwordLetters+"uU", name[1:2]):
		first, _, _ := strings.Cut(name[1:], "-")
		return among(optionWords, first) && consistsOf(name, lower+"-.")
	}
	return consistsOf(name, lower+"-._")
}

// javaOption shows the JVM's own options. Some take a command or an agent's arguments, which are not plain.
func (r *reader) javaOption(word string) (shown string, ok bool) {
	if r.runtime != "java" {
		return "", false
	}
	name, value, assigns := strings.Cut(word, "=")
	switch {
	case hasPrefix(word, "-Xlog -agentlib:jdwp= -Xrunjdwp: --add- --enable-") && isPlain(word, "="):
		return word, true
	case hasPrefix(word, "-agentlib: -agentpath: -javaagent:") && isPlain(name, ""):
		if assigns {
			name += "=" + Mask
		}
		return name, true
	case !hasPrefix(word, "-X -verbose: -Djava. -Djdk. -Dsun. -Dfile. -Duser.") || !isPlain(name, ""):
		return "", false
	case assigns && (IsName(name) || !isPlain(value, "") || strings.Contains(value, ":")):
		return name + "=" + r.value(name, value), true
	}
	return word, true
}

// value shows what is assigned to a name.
func (r *reader) value(name, value string) string {
	switch {
	case value == "":
		return ""
	case takesPassword(name) || IsName(name):
		if strings.Contains(value, "/") && r.view.has(value) {
			return value
		}
		return Mask
	case r.isHarmless(value):
		return value
	}
	return maskURL(value)
}

func (r *reader) isHarmless(word string) bool {
	if word == "" || isSmallNumber(word) || isAddress(word) || among(plainWords, word) || r.view.has(word) {
		return true
	}
	if !strings.Contains(word, "/") && runtimeOf(word) != "" {
		return true
	}
	paths := strings.Split(word, ":")
	return len(paths) > 1 && !slices.ContainsFunc(paths, func(path string) bool { return !r.view.has(path) })
}

// maskURL keeps the scheme and the host of a URL, and nothing of any other word. A path or a query can be a credential too.
func maskURL(word string) string {
	scheme, rest, isURL := strings.Cut(word, "://")
	if !isURL || !consistsOf(strings.TrimPrefix(scheme, "jdbc:"), lower+digits+"+") {
		return Mask
	}
	end := strings.IndexAny(rest+"/", "/?#;")
	host, tail, user := rest[:end], rest[end:], ""
	if at := strings.LastIndex(host, "@"); at >= 0 {
		host, user = host[at+1:], Mask+"@"
	}
	name, port, hasPort := strings.Cut(host, ":")
	if strings.Contains(tail, "@") || !consistsOf(name, nameCharacters) || hasPort && !isSmallNumber(port) {
		return scheme + "://" + Mask
	}
	if len(tail) > 1 {
		tail = tail[:1] + Mask
	}
	return scheme + "://" + user + host + tail
}
