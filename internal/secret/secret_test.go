package secret

import (
	"strings"
	"testing"
)

func TestArgs(t *testing.T) {
	for line, want := range map[string]string{
		"app|--password=hunter2|--port=80":             "app|--password=****|--port=80",
		"app|--api-key|hunter2|--verbose|file":         "app|--api-key|****|--verbose|file",
		"app|--no-auth|--port|80":                      "app|--no-auth|--port|80",
		"java|-Ddb.Password=a b|-DapiKey=x|-Dmonkey=1": "java|-Ddb.Password=****|-DapiKey=****|-Dmonkey=1",
		"env|GITHUB_TOKEN=abc|AWS_SECRET_ACCESS_KEY=d": "env|GITHUB_TOKEN=****|AWS_SECRET_ACCESS_KEY=****",
		"psql|postgres://me:p@ss@db/app?token=t&x=1":   "psql|postgres://me:****@db/app?token=****&x=1",
		"app|--db=Server=s;Pwd=hunter2;User=me":        "app|--db=Server=s;Pwd=****;User=me",
		"sh|-c|run --token abc && PASS='a b' next":     "sh|-c|run --token **** && PASS=**** next",
		"curl|-H|Authorization: Bearer abc":            "curl|-H|Authorization: ****",
		`app|{"secret": "abc", "n": 1}`:                `app|{"secret": ****, "n": 1}`,
		"app|--keystore=/k.jks|--bypass=1|http://h:80": "app|--keystore=/k.jks|--bypass=1|http://h:80",
	} {
		if got := strings.Join(Policy{}.Args(strings.Split(line, "|")), "|"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
