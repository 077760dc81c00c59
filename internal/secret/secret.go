// Package secret masks credentials, since dumps get pasted into tickets.
//
// A command line can hold one anywhere, so there only what is known to be harmless
// shows: see args.go. In settings and messages, what looks like a credential is masked.
package secret

import (
	"regexp"
	"strings"
	"sync"
)

// Mask stands in for a value.
const Mask = "****"

func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	// Short words count only when whole, so that "keystore" and "author" stay readable.
	secretName = lazy(`(?i:passw(or)?d|passphrase|passcode|secret|token|credential|authorization|signature|webhook|bearer|` +
		`(api|access|private|session|account|license|master|encryption|signing)key|(pass|pwd)($|[^a-z]))` +
		`|(^|[^A-Za-z])(?i:key|pw|psk|pin|otp|sig|auth|creds?|cookie)($|[^a-z])|[a-z0-9](Key|Pass|Pw|Pwd|Pin|Auth)($|[^a-z])`)
	notSecretName = lazy(`(?i:bypass)$|(Exception|Error)$`)
	// commandName matches the settings that hold a command line, or a part of one.
	commandName = lazy(`(?i)(\.commands?|cmd.?line|[._](vm)?args|[._]opts)$|^On\w*Error$`)

	// An assignment inside a longer text: a query string, a connection string, a header, XML, a shell command.
	assignment = lazy(`([\w.-]+)(?:["']?\s*=>?\s*|["']?:\s*|>)|(?:^|\s)(--?[\w.-]+) +|(?i:\b(password) +(?:is +)?["']|\b(bearer) +)`)
	// The scheme or the user, and then all up to the last @: scheme://u:p@host, scott/tiger@db, u:p@tcp(host).
	login     = lazy(`(\w://|(?:^|[\s="'(,;])\w[\w.-]*[:/])\S*[^\s/]@`)
	userLogin = lazy(`((?:^|\s)(?:-u|--user)[ =]*[^\s:]+:).*`)
	quoted    = lazy(`^"(\\.|[^"\\])*"([\s,;&}\]]|$)`)
	nextPair  = lazy(`;\s*\w[\w .]*=`)
)

// A Policy says whether secrets are shown. The zero value masks them.
type Policy struct {
	Show bool
	view view
}

// IsName reports whether a setting, variable or field is named like a secret.
func IsName(name string) bool {
	return secretName().MatchString(name) && !notSecretName().MatchString(name)
}

// Value returns the value of a named setting, masked in whole if the name looks
// like a secret's, and otherwise with any secret inside it masked.
func (p Policy) Value(name, v string) string {
	switch {
	case p.Show || v == "":
		return v
	case IsName(name):
		return Mask
	case commandName().MatchString(name):
		return p.line(v)
	}
	return p.Text(v)
}

// Text masks tokens, the credentials in URLs and connection strings, and the values given to secret names, within free text.
func (p Policy) Text(s string) string {
	if p.Show {
		return s
	}
	if s = maskTokens(s); !strings.ContainsAny(s, "=:@> ") {
		return s
	}
	if strings.Contains(s, "@") {
		s = login().ReplaceAllStringFunc(s, maskLogin)
	}
	s = userLogin().ReplaceAllString(s, "${1}"+Mask)
	var out strings.Builder
	for {
		at := assignment().FindStringSubmatchIndex(s)
		if at == nil {
			return out.String() + s
		}
		var name string
		for i := 2; name == ""; i += 2 { // whichever group matched
			if at[i] >= 0 {
				name = s[at[i]:at[i+1]]
			}
		}
		before := strings.TrimRight(s[:at[0]], " ")
		out.WriteString(s[:at[1]])
		s = s[at[1]:]
		if s != "" && IsName(name) {
			out.WriteString(Mask)
			s = s[valueEnd(before, s):]
		}
	}
}

// maskLogin keeps what comes before the credentials: a URL's scheme, or else the first word.
func maskLogin(text string) string {
	keep := login().FindStringSubmatchIndex(text)[3]
	if scheme := strings.Index(text, "://"); scheme >= 0 && !strings.ContainsAny(text[:scheme], "/@") {
		keep = scheme + len("://")
	}
	return text[:keep] + Mask + "@"
}

// valueEnd returns where the value at the start of s ends, given the text before its
// name. A password may hold any character, so unless the syntax says where, it is at the end.
func valueEnd(before, s string) int {
	if at := quoted().FindStringSubmatchIndex(s); at != nil {
		return at[4]
	}
	switch inQuery := strings.HasSuffix(before, "?") || strings.HasSuffix(before, "&"); {
	case strings.ContainsRune(`"'{`, rune(s[0])):
	case inQuery && strings.Contains(s, "&"):
		return strings.Index(s, "&")
	case strings.HasSuffix(before, ";") && nextPair().MatchString(s):
		return nextPair().FindStringIndex(s)[0]
	}
	return len(s)
}
