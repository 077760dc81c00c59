package ilcode

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// Programs are made of these. # is a number of its own, «a|b» is a choice, and
// ‹a¦b› are parts that may come in any order.
var (
	memberForms = []string{
		`public static int M#() => «1|2|300» «+|-|*» "«ab|abc»".Length;`,
		`public static string M#() => "«left|right|l\u00e9ft|\ud800|\ud801»";`,
		`public static «double|float» M#() => «0.3f|0.35f|-0f|0f»;`,
		`public static string M#() => string.Join(",", new «int|long|byte»[] { 1, 2, «3|4», 5, «6|7» });`,
		`public static int M#() => Math.«Min|Max»(4, Environment.ProcessorCount + 9);`,
		`public static int M#() { int n = "abc".Length; switch (n) { case 1: return 5; case 2: return 6; case «3|5»: return 7; case 4: return 8; } return 0; }`,
		`public static int M#() { try { return int.Parse("x"); } catch («FormatException|OverflowException») { return 1; } catch { return 2; } }`,
		`public static int M#() { Func<int, int>[] f = [‹n => n + 1,¦n => n * «3|4»,›]; return f[0](f[1](5)); }`,
		`public static int M#() { return A() - B(); ‹static int A() => «1|2»;¦static int B() => 7;› }`,
		`public static string M#() { int n = «1|2»; Func<int> f = () => n; return f.Method.Name + f(); }`,
		`public static object M#() => new { ‹A = 1,¦B = "«x|y»",› };`,
		`public static int M#() { return All().Sum(); static IEnumerable<int> All() { yield return «1|2»; yield return 3; } }`,
		`public static int M#() { int n = int.MaxValue - "".Length; return «checked|unchecked»(n + 1); }`,
		`public static int M#() => "«ab|ac»"u8[1];`,
		`‹[Tag(1)]¦[Tag(«2|3», Note = "«a|b»")]¦[Obsolete("«old|older»")]› «public|internal» «static|virtual» void M#(‹int a#,¦string b#,› int «c|d» = «1|2») {}`,
		`public void M#<«T|U»>(‹[Tag(1)]¦[Tag(2)]› «ref|in» int n) {}`,
		`public void M#<T>() where T : «class|struct», IComparable {}`,
		`‹public void M#(int n) {}¦public void M#(long n) {}›`,
		`«public|private» «static|static readonly|const» «int|long» F# = «1|2»;`,
		`«|[Tag(DayOfWeek.Monday)]|[Tag(DayOfWeek.Friday)]|[Tag(typeof(int))]|[Tag(typeof(long))]» public «int|short» F# = «1|2»;`,
		`‹[Tag(1)]¦[Tag(2)]› public «int|static int» P# { get; «set|private set»; } = «1|2»;`,
		`public int P# => «1|2»;`,
		`‹public int this[Key# k] => 1;¦public int this[Key#[] k] => 2;› public class Key# {}`,
		`public event «Action|EventHandler» E#;`,
		`public enum E# : «int|byte» { ‹A = 1,¦B = «1|2»,¦C = 4,› }`,
		`[StructLayout(LayoutKind.Sequential, Pack = «1|4»)] public struct S# { ‹public byte A;¦public long B;¦public byte C;› }`,
		`public interface I# : ‹IDisposable,¦ICloneable,› IComparable { ‹void A();¦void B();› }`,
	}
	typeForm = `‹[Tag(1)]¦[Tag(«2|3»)]› «public|internal» class T# «|: Base» { %s }`
)

// showProgram calls and prints all that reflection finds in an assembly.
const showProgram = `static class Show {
	const BindingFlags All = BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.Static | BindingFlags.Instance | BindingFlags.DeclaredOnly;
	static string Of(IEnumerable<object> items) => string.Join(";", items);
	static object Try(Func<object> f) { try { return f() is var v && v is string s ? Of(s.Select(c => (object)(int)c)) : v; } catch (Exception e) { return e.GetBaseException().GetType(); } }
	static void Main() {
		Assembly a = Assembly.Load("Subject");
		Console.WriteLine(Of(a.CustomAttributes));
		foreach (Type t in a.GetTypes().Where(t => !t.FullName.StartsWith("Show"))) {
			Console.WriteLine($"{t} {t.Attributes} {t.BaseType} {Of(t.GetInterfaces())} {Of(t.CustomAttributes)} {(t.IsValueType ? Try(() => Marshal.SizeOf(t)) : 0)}");
			object self = t.IsClass && t.Name[0] == 'T' ? Try(() => Activator.CreateInstance(t)) : null;
			foreach (MemberInfo m in t.GetMembers(All)) {
				Console.WriteLine($"{m} {Of(m.CustomAttributes)} " + m switch {
					FieldInfo f when t.Name[0] != '<' => $"{f.Attributes} {Try(() => f.GetValue(self))}",
					MethodInfo c when c.Name[0] == 'M' && t.Name[0] == 'T' => $"{c.Attributes} {Try(() => c.Invoke(self, null))} "
						+ Of(c.GetParameters().Select(p => $"{p} {p.DefaultValue} {Of(p.CustomAttributes)}")) + Of(c.GetGenericArguments().Select(g => $"{g.GenericParameterAttributes}")),
					PropertyInfo p => Try(() => p.GetValue(self)),
					_ => "",
				});
			}
		}
	}
}`

const usings = "using System; using System.Collections.Generic; using System.Linq; using System.Reflection; using System.Runtime.InteropServices;\n"

// A form is text with choices and orders, each of which is settled by a number.
type form struct {
	text     string
	settings []int
}

var (
	choices = regexp.MustCompile(`«[^»]*»`)
	orders  = regexp.MustCompile(`‹[^‹›]*›`) // the innermost
)

// render also returns how many ways there are for each setting. An order is set
// by which part, if any, changes places with the one before it.
func (f *form) render() (text string, ways []int) {
	next := func(count int) int {
		if ways = append(ways, count); len(f.settings) < len(ways) {
			f.settings = append(f.settings, 0)
		}
		return f.settings[len(ways)-1]
	}
	text = choices.ReplaceAllStringFunc(f.text, func(match string) string {
		options := strings.Split(strings.Trim(match, "«»"), "|")
		return options[next(len(options))]
	})
	for strings.Contains(text, "‹") {
		text = orders.ReplaceAllStringFunc(text, func(match string) string {
			parts := strings.Split(strings.Trim(match, "‹›"), "¦")
			if i := next(len(parts)); i > 0 {
				parts[i-1], parts[i] = parts[i], parts[i-1]
			}
			return strings.Join(parts, "\n")
		})
	}
	return text, ways
}

func randomProgram(random *rand.Rand) form {
	serial := 0
	numbered := func(text string) string {
		serial++
		return strings.ReplaceAll(text, "#", fmt.Sprint(serial))
	}
	types := []string{
		`[AttributeUsage(AttributeTargets.All, AllowMultiple = true)] class Tag(object value) : Attribute { public string Note; }`,
		`public class Base {}`,
	}
	for range 2 {
		var members []string
		for range 3 + random.IntN(4) {
			members = append(members, numbered(memberForms[random.IntN(len(memberForms))]))
		}
		types = append(types, fmt.Sprintf(numbered(typeForm), "‹"+strings.Join(members, "¦")+"›"))
	}
	return form{text: usings + `‹[assembly: Tag(1)]¦[assembly: Tag(«2|3»)]› ‹` + strings.Join(types, "¦") + "›"}
}

func TestProgramsThatPrintOtherwiseDiffer(t *testing.T) {
	type build struct{ source, assembly, output string }
	var batch testbed.Batch
	queue := func(source string, isLibrary bool) build {
		dir := t.TempDir()
		if !isLibrary {
			program := batch.Compile(t, dir, "Subject", source+showProgram)
			return build{source, program, batch.Run(program)}
		}
		return build{source, batch.Compile(t, dir, "Subject", source), batch.Run(batch.Compile(t, dir, "App", usings+showProgram))}
	}
	random := rand.New(rand.NewPCG(14, 14))
	var pairs [][2]build
	for n := range testbed.Rounds(4, 120) {
		program := randomProgram(random)
		source, ways := program.render()
		base := queue(source, n%2 == 1)
		pairs = append(pairs, [2]build{base, queue("// Only moved down.\n"+source, n%2 == 1)})
		for range 10 {
			edited, setting := form{program.text, slices.Clone(program.settings)}, random.IntN(len(ways))
			if random.IntN(3) == 0 { // the orders of members and of types come last
				setting = len(ways) - 1 - random.IntN(4)
			}
			edited.settings[setting] = 1 + random.IntN(ways[setting]-1)
			source, _ := edited.render()
			pairs = append(pairs, [2]build{base, queue(source, n%2 == 1)})
		}
	}
	batch.Do(t)

	var otherwise, reported int
	for _, p := range pairs {
		a, b := testbed.Read(t, p[0].output), testbed.Read(t, p[1].output)
		differs := compare(p[0].assembly, p[1].assembly, code.Behaviour).Differs()
		switch {
		case !bytes.Contains(a, []byte("Tag")):
			t.Fatalf("the program printed %q", a)
		case !bytes.Equal(a, b) && !differs:
			t.Errorf("these print otherwise, and are called the same:\n%s\n\n%s", p[0].source, p[1].source)
		case !bytes.Equal(a, b):
			otherwise++
		case differs && strings.HasSuffix(p[1].source, p[0].source):
			t.Errorf("a rebuild of this differs:\n%s", p[0].source)
		case differs:
			reported++
		}
	}
	t.Logf("of %d pairs, %d print otherwise; %d more differ in what they do not print", len(pairs), otherwise, reported)
	if otherwise < len(pairs)/2 {
		t.Error("too few edits show")
	}
}

func TestOrderOfPropertiesCounts(t *testing.T) {
	const program = `static class P { static void Main() => System.Console.WriteLine(System.Text.Json.JsonSerializer.Serialize(new D())); } class D { %s %s }`
	const first, second = "public int A => 1;", "public int B => 2;"
	var batch testbed.Batch
	a, b := batch.Compile(t, t.TempDir(), "P", fmt.Sprintf(program, first, second)), batch.Compile(t, t.TempDir(), "P", fmt.Sprintf(program, second, first))
	outputA, outputB := batch.Run(a), batch.Run(b)
	batch.Do(t)
	if got := changes(compare(a, b, code.Behaviour)); !slices.Equal(got, []string{orderName + " changed data"}) || bytes.Equal(testbed.Read(t, outputA), testbed.Read(t, outputB)) {
		t.Errorf("got %q for %s and %s", got, testbed.Read(t, outputA), testbed.Read(t, outputB))
	}
}
