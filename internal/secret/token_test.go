package secret

import "testing"

func TestTokensAreMaskedUnderAnyName(t *testing.T) {
	const random = "Q7XK2MZ4R9TB6WND"
	for text, want := range map[string]string{
		"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0." + random:                       Mask,
		"rejected AKIA" + random + " for bucket":                               "rejected **** for bucket",
		"[ghp_" + random + ", glpat-" + random + "]":                           "[****, ****]",
		"-----BEGIN EC " + privateKey + "\n" + random + "\n-----END":           "-----BEGIN EC " + privateKey + Mask,
		"npm_config_user_agent task-scheduler-12345678 ASIA_PACIFIC_SOUTHEAST": "npm_config_user_agent task-scheduler-12345678 ASIA_PACIFIC_SOUTHEAST",
	} {
		if got := (Policy{}).Value("note", text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if got := (Policy{Show: true}).Value("note", text); got != text {
			t.Errorf("%q is shown as %q", text, got)
		}
	}
}
