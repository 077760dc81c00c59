package secret

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// tokenStarts are the marks by which issuers make their tokens recognisable: any JWT, and those of
// AWS, Google, GitHub, GitLab, npm, PyPI, Slack, Stripe, Vault and several model providers.
var tokenStarts = [...]string{
	"eyJ", "AKIA", "ASIA", "AIza", "ya29.", "ghp_", "gho_", "ghs_", "ghu_", "ghr_", "github_pat_", "glpat-", "npm_", "pypi-AgE",
	"xoxb-", "xoxp-", "sk_live_", "rk_live_", "whsec_", "hvs.", "sk-",
}

const privateKey = "PRIVATE KEY-----"

var token = sync.OnceValue(func() *regexp.Regexp {
	starts := strings.ReplaceAll(strings.Join(tokenStarts[:], "|"), ".", `\.`)
	return regexp.MustCompile(`\b(?:` + starts + `)[\w.+/=-]{16,}`)
})

// maskTokens masks what is a secret by its own form, under any name.
func maskTokens(s string) string {
	if before, _, found := strings.Cut(s, privateKey); found {
		s = before + privateKey + Mask
	}
	if !slices.ContainsFunc(tokenStarts[:], func(start string) bool { return strings.Contains(s, start) }) {
		return s
	}
	return token().ReplaceAllStringFunc(s, func(word string) string {
		if word == strings.ToLower(word) && !strings.ContainsAny(word, "0123456789") || strings.HasPrefix(word, "ASIA_") {
			return word // a name, such as npm_config_user_agent
		}
		return Mask
	})
}
