package secret

import (
	"net"
	"path"
	"strings"
)

// This file has what is known of single words of a command line. A list is words with spaces between.

const (
	lower          = "abcdefghijklmnopqrstuvwxyz"
	upper          = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits         = "0123456789"
	nameCharacters = lower + upper + digits + "-._"

	// passwordLetters are the options of one letter that some common program takes a
	// password by: mysql -p, sqlcmd -P, redis-cli -a, ldapsearch -w, openssl -k.
	passwordLetters = "pPawkK"
	// optionWords start with such a letter, or with the u of a user, and yet are names.
	optionWords = "addr address agentlib all api app args auth key kubeconfig parallel pass passin passout password path pid pidfile " +
		"pie pipe plugin port pprof prefix print profile proxy pthread pwd uid update url user username wait watch web workdir workers"
	plainWords = "true false yes no on off none auto all trace debug info warn error json " +
		"run exec start stop serve server worker master process daemon build test install && || | ; > <"

	javaOptionsWithValue = "-cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules --add-opens --add-exports " +
		"--add-reads --patch-module --limit-modules --enable-native-access --source"
	launchers        = "sudo env exec nice nohup setsid time timeout taskset tini dumb-init gosu"
	scriptExtensions = ".py .js .mjs .cjs .ts .dll .exe .rb .pl .php .sh"
)

func among(list, word string) bool {
	for each := range strings.FieldsSeq(list) {
		if each == word {
			return true
		}
	}
	return false
}

func hasPrefix(word, list string) bool {
	for prefix := range strings.FieldsSeq(list) {
		if strings.HasPrefix(word, prefix) {
			return true
		}
	}
	return false
}

func consistsOf(word, characters string) bool {
	return word != "" && strings.Trim(word, characters) == ""
}

// isPlain reports whether a word could be a class, a path or a list of those: it has no space, quote or @.
func isPlain(word, also string) bool { return consistsOf(word, nameCharacters+"/:,*+%$"+also) }

func isOption(word string) bool { return len(word) > 1 && word[0] == '-' }

// isVariable reports whether a name is like PATH, db.host or if. A password with = in it seldom is.
func isVariable(name string) bool {
	return consistsOf(name, upper+digits+"_") || consistsOf(name, lower+"-._")
}

// takesPassword reports whether the word after this one may be a password, however harmless it looks.
func takesPassword(word string) bool {
	if len(word) == 2 && word[0] == '-' {
		return strings.Contains(passwordLetters, word[1:])
	}
	return consistsOf(word, nameCharacters+":") && (IsName(word) || among("-passin -passout", word))
}

// isSmallNumber matches a count, a port, a size or a time: 8, 65535, 0.5, 512m, 30s.
func isSmallNumber(word string) bool {
	const mostDigits = 5
	number := strings.TrimRight(word, lower+upper+"%")
	unit := strings.ToLower(word[len(number):])
	return consistsOf(number, digits+".") && len(number) <= mostDigits && (unit == "" || among("% k m g t kb mb gb ms s h d", unit))
}

// isAddress matches what a server listens on: 127.0.0.1, [::1]:80, *:6379, :8080.
func isAddress(word string) bool {
	host, port, err := net.SplitHostPort(word)
	if err != nil {
		host = word
	} else if !isSmallNumber(port) {
		return false
	}
	return host == "" || host == "*" || host == "localhost" || net.ParseIP(host) != nil
}

func isShell(word string) bool { return among("sh bash dash ash zsh", path.Base(word)) }

// runtimeOf returns "java" or "script" for a program that runs a main class or a script.
func runtimeOf(word string) string {
	switch name := strings.TrimRight(path.Base(word), digits+"."); {
	case len(path.Base(word))-len(name) > len("3.13"):
	case name == "java":
		return "java"
	case among("python pypy node nodejs dotnet mono ruby perl php", name), isShell(word):
		return "script"
	}
	return ""
}

// gluesPassword matches the programs in whose -vpsecret no rule could find where the options end.
func gluesPassword(word string) bool {
	return !isOption(word) && hasPrefix(path.Base(word), "mysql mariadb 7z rar unrar sshpass")
}
