package secret

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// In the tables, spaces part the arguments, ~ is a space within one, and § is the secret.
func split(line, secret string) []string {
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.NewReplacer("~", " ", "§", secret).Replace(args[i])
	}
	return args
}

func policy(t testing.TB) Policy {
	root := t.TempDir()
	for _, name := range []string{"etc/app.conf", "run/pw", "srv/data.db", "srv/lib/a.jar", "opt/my app/run"} {
		testbed.Write(t, root, name, "")
	}
	return Policy{}.In(root, root+"/srv")
}

// marked are the forms in which even a short number is known for a password.
var marked = []string{
	"mysql -p§", "mysql -uroot -p§ db", "mysqldump -vp§", "sudo mysql -Bp§", "mysql --password=§", "mariadb --password §",
	"curl -u bob:§", "curl -ubob:§", "curl --user bob:§", "curl --user=bob:§", "curl -U bob:§", "curl --oauth2-bearer §",
	"curl -H Authorization:~token~§", "curl -H X-Api-Key:§", "curl --header=Cookie:~s=§", "curl -b s=x§", `curl -d {"password":"§"}`,
	"curl -d user=bob&password=§", "curl https://bob:§@example.com/", "curl https://§@example.com", "curl https://example.com/?sig=§",
	"curl https://hooks.example.com/services/T0/§", "git clone https://§:x-oauth-basic@example.com/r", "wget --http-password=§",
	"sshpass -p § ssh host", "sshpass -p§ ssh host", "sqlplus scott/§@db", "sqlplus scott/§", "expdp userid=scott/§@db",
	"env DBPASS=§ app", "env PGPASSWORD=§ psql", "env MYSQL_PWD=§", "env AWS_SECRET_ACCESS_KEY=§", "docker run -e TOKEN=§ image",
	"docker run --env=PASS=§", "docker login -p §", "redis-cli -a §", "redis-cli AUTH §", "redis-server --requirepass §",
	"redis-cli -u redis://:§@host:6379", "mongo -u bob -p §", "mongod mongodb+srv://bob:§@a,b/db", "psql postgres://me:§@db/app",
	"psql host=db~password=§", "sqlcmd -P §", "sqlcmd -P§", "ldapsearch -w §", "ldapsearch -w§", "smbclient -U bob%§",
	"mount -o user=bob,pass=§", "openssl enc -k §", "openssl rsa -passin pass:§", "openssl enc -pass pass:§", "keytool -storepass §",
	"zip -P § a.zip", "7z x -p§", "unrar x -hp§", "gpg --passphrase §", "ipmitool -P §", "mosquitto_sub -P §", "xfreerdp /p:§",
	"app --pin §", "app --otp=§", "app -password §", "app -password=§", "app -token §", "app --api-key §", "app --db.pw §", "app /password:§",
	"app --password:§", "app --dsn bob:§@tcp(db)/app", "app Server=s;Pwd=§;User=me", "app --db=Server=s;Password=§",
	"java -Ddb.password=§ Main", "java -Djavax.net.ssl.keyStorePassword=§ Main", "java -Djava.naming.security.credentials=§ Main",
	"java -Durl=jdbc:oracle:thin:scott/§@db Main", "java -Djava.naming.provider.url=ldap://bob:§@h Main", "java -javaagent:a.jar=key=§ Main",
	"java -XX:OnError=curl~-u~bob:§ Main", "java -jar app.jar -p §", "java Main --secret §", "java -Durl=jdbc:mysql://db/a?password=§ Main",
	"python3 app.py --token §", "node app.js --auth=§", "dotnet App.dll ConnectionStrings:Db=Password=§", "helm --set db.password=§",
	"kubectl --from-literal=pw=§", "sh -c mysql~-p§~db", "sh -c PASS=§~run", "bash -c run~--token~§~&&~next", "sh -c run~-p~'a~§~b'",
	"node~app.js~--token~§", "PASS=§ app", "scott/§@db",
}

// bare are the forms in which nothing says that a word is a password.
var bare = []string{
	"app §", "htpasswd -b file bob §", "rabbitmqctl add_user bob §", "vault login §", "snmpwalk -c § host", "app --license §", "app -x §",
	"app --seed=§", "env DB=§ app", "java -Dx=§ Main", "java Main §", "java -jar app.jar §", "python3 app.py §", "python3 -m tool §",
	"python3 tool §", "node -e §", "sh -c echo~§~|~sudo~-S~true", "app -- §", "htpasswd -b file java §", "worker:~§", "aws configure set id §",
}

func wantHidden(t *testing.T, p Policy, forms []string, secret string, parts ...string) {
	t.Helper()
	for _, form := range forms {
		got := strings.Join(p.Args(split(form, secret)), " ")
		for _, part := range append(parts, secret) {
			if strings.Contains(got, part) {
				t.Fatalf("%q shows in %s, from %s", part, got, form)
			}
		}
	}
}

func TestOrdinaryForms(t *testing.T) {
	p := policy(t)
	for _, secret := range []string{"hunter2", "swordfish", "S3cr3t!", "p@ss/w0rd", "c2VjcmV0MQ==", "86753091"} {
		wantHidden(t, p, slices.Concat(marked, bare), secret)
	}
	wantHidden(t, p, marked, "4821")
}

// Neither end of a generated password shows, whatever punctuation is between them.
func TestRandomPasswords(t *testing.T) {
	p, random := policy(t), rand.New(rand.NewPCG(1, 2))
	pick := func(from string, n int) (s string) {
		for range n {
			s += string(from[random.IntN(len(from))])
		}
		return s
	}
	for range 150 {
		head, tail := "Z"+pick(lower+digits, 5)+"q", "Q"+pick(lower+digits, 5)+"z"
		secret := head + pick(nameCharacters+`!#$%&()*+,/:;<>?@[]^{|}"'\`, random.IntN(6)) + tail
		wantHidden(t, p, slices.Concat(marked, bare), secret, head, tail)
		for _, form := range []string{"password=§", "login failed: token: §", "a://bob:§@h/", "scott/§@db", "run --secret §"} {
			if got := p.Text(strings.ReplaceAll(form, "§", secret)); strings.Contains(got, head) || strings.Contains(got, tail) {
				t.Fatalf("%s of %s is %s", form, secret, got)
			}
		}
	}
}

func TestWhatIsHarmlessShows(t *testing.T) {
	p := policy(t)
	for _, line := range []string{
		"/usr/bin/app --config /etc/app.conf --port=8080 -v data.db --timeout 30s --bind 127.0.0.1:80 :9090 [::1]:53",
		"app -config=/etc/app.conf -addr :80 -j8 -I/etc --no-auth --verbose --password-file /run/pw --log-level debug",
		"java -Xmx2g -XX:+UseG1GC -XX:MaxRAMPercentage=75.0 -Xlog:gc*:file=gc.log -Dfile.encoding=UTF-8 -cp lib/*:x.jar com.acme.Main 3",
		"java --add-opens java.base/java.lang=ALL-UNNAMED -agentlib:jdwp=transport=dt_socket,address=5005 -javaagent:/a.jar -jar gone.jar",
		"timeout 3.2 java -ea -p mods -m app/acme.Main", "python3.12 -u -m http.server 8000", "node --max-old-space-size=4096 dist/index.js",
		"dotnet exec App.dll --urls http://localhost:5000", "redis-server~*:6379", "nginx:~worker~process", "/opt/my~app/run -a -l",
		"sh -c sleep~10", "env N=4 /etc:/run",
	} {
		args := split(line, "")
		if got := p.Args(args); !slices.Equal(got, args) {
			t.Errorf("got  %q\nwant %q", got, args)
		}
	}
	for line, want := range map[string]string{
		"app /etc/absent --name=bob -uroot":            "app **** --name=**** -u****",
		"psql postgres://me:p@ss@db:5432/app?token=t":  "psql postgres://****@db:5432/****",
		"java -Dapp.mode=blue -javaagent:a.jar=k Main": "java -Dapp.mode=**** -javaagent:a.jar=**** Main",
	} {
		if got := strings.Join(p.Args(split(line, "")), " "); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"bad password=two words; and more":               "bad password=****",
		"postgres://me:p@s/s@db/app?token=t&x=1":         "postgres://****@db/app?token=****&x=1",
		"jdbc:mysql://tok@db/app":                        "jdbc:mysql://****@db/app",
		"jdbc:oracle:thin:scott/tiger@db":                "jdbc:****@db",
		"dial bob:pw1@tcp(db)/app":                       "dial bob:****@tcp(db)/app",
		"Server=s;Pwd=a b;c;User Id=me":                  "Server=s;Pwd=****;User Id=me",
		"Server=s;Pwd={a;b=c};User=me":                   "Server=s;Pwd=****",
		"AccountName=a;AccountKey=k==;Suffix=x":          "AccountName=a;AccountKey=****;Suffix=x",
		"Authorization: token abc":                       "Authorization: ****",
		"rejected Bearer abc":                            "rejected Bearer ****",
		"DBPASS=a\nb":                                    "DBPASS=****",
		"<password>abc</password>":                       "<password>****",
		"wrong password 'abc'":                           "wrong password '****",
		"curl -u bob:abc":                                "curl -u bob:****",
		`{"secret": "a\"b c", "n": 1}`:                   `{"secret": ****, "n": 1}`,
		"KeyNotFoundException: no row 7":                 "",
		"keystore=/k.jks bypass=1 http://h:80 me@a.org":  "",
		"/opt/openjdk@17/lib:/x/node_modules/@scope/pkg": "",
	} {
		if want == "" {
			want = text
		}
		if got := (Policy{}).Text(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	if got := (Policy{}).Value("sun.java.command", "acme.Main --port 80 hunter2"); got != "acme.Main --port 80 ****" {
		t.Errorf("the command is %s", got)
	}
}

func FuzzMask(f *testing.F) {
	for _, form := range marked {
		f.Add(form)
	}
	f.Fuzz(func(t *testing.T, line string) {
		args := split(line, "x")
		if got := (Policy{}).Args(args); len(got) != len(args) {
			t.Errorf("%q became %q", args, got)
		}
		Policy{}.Text(line)
	})
}
