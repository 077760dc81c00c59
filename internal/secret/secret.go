// Package secret masks values that look like credentials, since dumps get pasted into tickets.
package secret

import (
	"regexp"
	"strings"
	"sync"
)

// mask stands in for a value.
const mask = "****"

var (
	// "key" and "pass" count only as whole words, so that "keystore" and "bypass" stay readable.
	secretName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i:passw(or)?d|passphrase|secret|token|credential|authorization|(api|access|private|session)key|(store|key|require)pass)` +
			`|(^|[^A-Za-z])(?i:key|pass|pwd|auth|cookie)($|[^a-z])|[a-z0-9](Key|Pass|Pwd|Auth)($|[^a-z])`)
	})
	urlPassword = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(://[^/:@\s]*:)[^/\s]*@`) })
	// An assignment inside a longer text: a query string, a connection string, a shell command.
	assignment = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`([\w.-]+)("?\s*=\s*|":\s*|: +)|(?:^|\s)(--?[\w.-]+) +`)
	})
	value = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^("[^"]*"|'[^']*'|((?i:bearer|basic) +)?[^\s&;]+)`)
	})
)

// A Policy says whether secrets are shown. The zero value masks them.
type Policy struct{ Show bool }

// Value returns the value of a named setting, masked in whole if the name looks
// like a secret's, and otherwise with any secret inside it masked.
func (p Policy) Value(name, v string) string {
	if v != "" && !p.Show && secretName().MatchString(name) {
		return mask
	}
	return p.Text(v)
}

// Text masks the passwords in URLs, and the values given to secret names, within free text.
func (p Policy) Text(s string) string {
	if p.Show || !strings.ContainsAny(s, "=: ") {
		return s
	}
	s = urlPassword().ReplaceAllString(s, "${1}"+mask+"@")
	var out strings.Builder
	for {
		at := assignment().FindStringIndex(s)
		if at == nil {
			return out.String() + s
		}
		name := s[at[0]:at[1]]
		out.WriteString(s[:at[1]])
		s = s[at[1]:]
		nextFlag := strings.HasSuffix(name, " ") && strings.HasPrefix(s, "--")
		if v := value().FindString(s); v != "" && !nextFlag && secretName().MatchString(name) {
			out.WriteString(mask)
			s = s[len(v):]
		}
	}
}

// Args returns a command line with its secrets masked: --token=X, -Dpassword=X, --token X.
func (p Policy) Args(args []string) []string {
	if p.Show {
		return args
	}
	masked := make([]string, len(args))
	for i, arg := range args {
		name, v, assigned := strings.Cut(arg, "=")
		switch {
		case i > 0 && !strings.HasPrefix(arg, "--") && takesSecret(args[i-1]):
			masked[i] = mask
		case assigned && !strings.ContainsAny(name, " /"):
			masked[i] = name + "=" + p.Value(name, v)
		default:
			masked[i] = p.Text(arg)
		}
	}
	return masked
}

func takesSecret(flag string) bool {
	return strings.HasPrefix(flag, "-") && !strings.ContainsAny(flag, "= ") && secretName().MatchString(flag)
}
