package elfcode_test

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/code"
)

// An edit is a program in which «this|that» stands for what sides A and B have.
type edit struct {
	name, source string
	want         string // a summary, as a regular expression
	file         string // x.c, unless it says otherwise
	flags        string
	facets       code.Facets
	modes        []string
}

var (
	everywhere = []string{"gcc -c", "gcc -fPIC -shared", "gcc -fno-pie -no-pie", gccARM64}
	linked     = []string{"gcc", "gcc -fno-pie -no-pie"}
	justOne    = []string{"gcc"}
)

const prelude = `
#define KEEP __attribute__((noipa))
#ifdef __cplusplus
extern "C"
#endif
int puts(const char *);
int main(void) { return 0; }
`

var edits = []edit{
	// What users of other tools have met.
	{
		name:   "two entries of a pointer array are swapped",
		source: `KEEP int f(void) { return 1; } KEEP int g(void) { return 2; } int (*table[])(void) = {«f, g|g, f»};`,
		want:   "data changed table data", modes: everywhere,
	},
	{
		name: "two entries of a vtable are swapped", file: "x.cc", modes: []string{"g++", "g++ -c"},
		source: `struct S { «virtual int f(); virtual int g();|virtual int g(); virtual int f();» }; int S::f() { return 1; } int S::g() { return 2; }`,
		want:   "data changed vtable for S data",
	},
	{
		name:   "a float literal changes at the same offset",
		source: `double f(double x) { return x * «1.2345|1.2346»; } double g(double x) { return x * 9.87; }`,
		want:   "changed f data", modes: everywhere,
	},
	{
		name:   "the same symbol with another addend",
		source: `extern int v[8]; int v[8] = {1}; int *f(void) { return &v[«2|3»]; } int *p = &v[«4|5»];`,
		want:   "changed f code; data changed p data", modes: everywhere,
	},
	{
		name: "nameless literals in another order",
		source: `«int f(void) { return puts("one") + puts("two"); } double g(double x) { return x * 1.1 + 2.2; }|»
			int h(void) { return puts("two") + puts("three"); } double i(double x) { return x * 2.2 + 3.3; }
			«|int f(void) { return puts("one") + puts("two"); } double g(double x) { return x * 1.1 + 2.2; }»`,
		modes: everywhere,
	},
	{
		name: "a function's static gets another numeric suffix",
		source: `«int f(void) { static int n = 1; return n++; }|» int g(void) { static int n = 2; return n++; } int h(void) { static int n; return n++; }
			«|int f(void) { static int n = 1; return n++; }» int i(void) { static int n; return n--; }`,
		modes: everywhere,
	},

	// A change is on the function that has it, under its facet.
	{
		name:   "a callee changes, and its caller does not",
		source: `KEEP int f(int x) { return x + «1|100000»; } int g(int x) { return f(x) * 3; }`,
		want:   "changed f code",
	},
	{
		name:   "two functions trade places and callers, so that no byte differs",
		source: `KEEP int «f|g»(void) { return 1; } KEEP int «g|f»(void) { return 1; } int h(void) { return «f|g»() + 5; }`,
		want:   "changed h code", modes: everywhere, flags: "-fno-toplevel-reorder",
	},
	{
		name:   "two arrays trade places and users",
		source: `int first[9] = {1}, «a|b»[9] = {2}, «b|a»[9] = {2}; int *f(void) { return «a|b»; } int g(int i) { return «a|b»[i]; }`,
		want:   "changed f code; changed g code", modes: everywhere, flags: "-fno-toplevel-reorder",
	},
	{
		name:   "a string changes where it stands, just after an array",
		source: `const int t[4] = {1, 2, 3, 4}; KEEP int use(const void *p) { return !p; } int f(void) { return use(t) + use("«left|LEFT»"); }`,
		want:   "changed f data", modes: everywhere,
	},
	{
		name:   "a string changes after a NUL inside it",
		source: `int memcmp(const void *, const void *, unsigned long); int f(char *p) { return memcmp(p, "magic\0«one|two»", 9); }`,
		want:   "changed f data", flags: "-fno-builtin", modes: everywhere,
	},
	{
		name:   "a string changes whose tail another shares",
		source: `int f(void) { return puts("«north|south»west"); } int g(void) { return puts("west"); }`,
		want:   "changed f data", modes: linked,
	},
	{
		name: "only a jump table changes", modes: linked, flags: "-fno-tree-switch-conversion -O1",
		source: `int f(int n) { switch (n) { case «0|1»: return puts("a"); case «1|0»: return puts("b") + 1; case 2: return puts("c") + 2;
			case 3: return puts("d") + 3; case 4: return puts("e") + 4; case 5: return 7; } return 0; }`,
		want: "changed f data",
	},
	{
		name: "a jump table moves that assembly left unaligned, as stpcpy's in ld.so", modes: []string{"gcc", "gcc -s"},
		source: `__asm__(".section .rodata; .balign 4; .skip «2|34»; 0: .long 1f-0b, 2f-0b; .text; .globl f; .type f,@function; f: .cfi_startproc;"
			"lea 0b(%rip),%r11; movslq (%r11,%rdi,4),%rcx; lea (%r11,%rcx,1),%rcx; jmp *%rcx; 1: inc %eax; 2: ret; .cfi_endproc; .size f,.-f");`,
	},
	{
		name:   "a table that the compiler made of a switch",
		source: `int f(unsigned n) { switch (n) { case 1: return 4; case 2: return «9|8»; case 3: return 1; case 4: return 77; case 5: return 6; } return 0; }`,
		want:   "changed f data", modes: []string{"gcc", "clang-19", "clang-19 -c"},
	},
	{
		name: "a table of offsets to strings", modes: []string{"clang-19 -fPIC -shared", "clang-19 -fPIC -c", clangARM64},
		source: `«|int pad(void) { return puts("something that moves the rest"); }»
			const char *f(unsigned n) { switch (n) { case 0: return "zero"; case 1: return "one"; case 2: return "two"; case 3: return "three"; } return 0; }
			const char *g(unsigned n) { switch (n) { case 0: return "nil"; case 1: return "un"; case 2: return "«deux|zwei»"; case 3: return "trois"; } return 0; }`,
		want: "added pad; changed g data",
	},
	{
		name:   "an initial value, and the size of a zeroed array",
		source: `int limits[2] = {1, «2|3»}; static volatile char buffer[«100|200»]; int f(int i) { return limits[i] + buffer[i]; }`,
		want:   "data changed buffer data; data changed limits data", modes: everywhere,
	},
	{
		name:   "a function becomes weak, and another protected",
		source: `«|__attribute__((weak))» int f(void) { return 1; } «|__attribute__((visibility("protected")))» int g(void) { return 2; }`,
		want:   "changed f abi; changed g abi", modes: []string{"gcc -c", "gcc -fPIC -shared"},
	},
	{
		name: "another type is caught", file: "x.cc", modes: []string{"g++", "g++ -c", "g++ -fno-pie -no-pie", "clang++-19 -fPIC -shared", "aarch64-linux-gnu-g++"},
		source: `int f(void (*p)()) { try { p(); } catch («int|long») { return 1; } return 0; }
			int g(void (*p)()) { try { p(); } catch (int) { return 2; } catch (long) { return 3; } return 0; }`,
		want: `changed f\(.*\) eh`,
	},
	{
		name:   "an unwind rule",
		source: `void f(void) { __asm__ volatile(".cfi_undefined «3|6»\n nop"); }`,
		want:   "changed f eh", modes: everywhere,
	},
	{
		name:   "a nop that was asked for",
		source: `void f(void) { __asm__ volatile("«nop|nop; nop»"); }`,
		want:   "changed f code", modes: everywhere,
	},
	{
		name:   "a needed library",
		source: ``, flags: "-Wl,--no-as-needed «|-lm»", want: `data changed \(dynamic section\) data`,
	},
	{
		name:   "an executable stack",
		source: ``, flags: "«|-Wl,-z,execstack»", want: `data changed \(ELF header\) data`,
	},
	{
		name:   "constructors run in another order",
		source: `«__attribute__((constructor)) void f(void) { puts("f"); }|» __attribute__((constructor)) void g(void) { puts("g"); } «|__attribute__((constructor)) void f(void) { puts("f"); }»`,
		want:   `data changed \.init_array data`, modes: linked,
	},

	// Debug information counts only when it is asked for.
	{name: "a line moves", source: "int f(int x) {«|\n» return x + 1; }", flags: "-g"},
	{
		name: "a line moves, with all facets", source: "int f(int x) {«|\n» return x + 1; }", flags: "-g", facets: code.AllFacets,
		want: "changed f boundaries", modes: everywhere,
	},
	{
		name: "a variable is renamed, with all facets", source: "int g(int y) { return y; } int f(int «x|z») { return «x|z» + 1; }", flags: "-g", facets: code.AllFacets,
		want: "changed f vars", modes: everywhere,
	},

	// Pairing.
	{
		name:   "a function is renamed",
		source: `KEEP static int «before|after»(int x) { return x * 77; } int g(int x) { return «before|after»(x) + 1; }`,
		want:   "renamed before", modes: everywhere,
	},
	{
		name:   "a call goes to a new function instead",
		source: `KEEP static int «before|after»(int x) { return x * «77|78»; } int g(int x) { return «before|after»(x) + 1; }`,
		want:   "added after; changed g code; removed before",
	},
	{
		name:   "a clone gets another number",
		source: `KEEP static int f(int) __asm__("f.constprop.«0|3»"); static int f(int x) { return x * 7; } int g(int x) { return f(x) + 1; }`,
	},
	{
		name: "the linker folds two functions, and then cannot", modes: []string{"gcc -ffunction-sections -fuse-ld=gold -Wl,--icf=all", "clang-19 -ffunction-sections -fuse-ld=lld -Wl,--icf=all"},
		source: `volatile int v; __attribute__((noinline)) int f(int x) { return x * v; } __attribute__((noinline)) int g(int x) { return x * v«| + 1»; }
			int h(int x) { return f(x) + 1; } int i(int x) { return g(x) + 2; }`,
		flags: "-fno-inline-functions", want: "changed g code",
	},

	// An address need not be inside its object.
	{
		name: "an end pointer has another neighbour", modes: everywhere, flags: "-fno-toplevel-reorder",
		source: `static int a[64] = {1}; static int «b|c»[64] = {«2|3»}, «c|b»[64] = {«3|2»};
			KEEP int visit(int *p) { return *p; } KEEP int range(int *p, int *end) { return end - p; }
			void f(void) { for (int *p = a; p != a + 64; p++) visit(p); }
			int g(void) { return range(a, a + 64); } int h(int i) { return visit(b + i) + visit(c + i); }`,
	},
	{
		name: "a table is indexed from before its start", modes: linked, flags: "-fno-toplevel-reorder",
		source: `int «b[64]|c[32]» = {«2|3»}, «c[32]|b[64]» = {«3|2»}, table[8] = {1}; int f(long i) { return table[i - 2]; }`,
	},
	{
		name: "two arrays trade places and users, just before a table", modes: []string{"gcc -fno-pie -no-pie"}, flags: "-fno-toplevel-reorder",
		source: `int «b|c»[64] = {2}, «c|b»[64] = {2}, table[8] = {1}; int f(long i) { return «c|b»[i + 62]; }`,
		want:   "unknown f",
	},
	{
		name: "two arrays trade places and users, just after another", modes: linked, flags: "-fno-toplevel-reorder",
		source: `int a[64] = {1}, «b|c»[64] = {2}, «c|b»[64] = {2}; int f(int *p) { return p == «b|c»; }`,
		want:   "unknown f",
	},
	{
		name: "another table is indexed from before its start", modes: []string{"gcc -fno-pie -no-pie"},
		source: `int b[9] = {2}, c[9] = {2}, d[9] = {2}; int f(long i) { return «b|c»[i - 1]; }`,
		want:   "changed f code",
	},
	{
		name: "a number looks like an address", modes: []string{"gcc -fno-pie -no-pie"}, flags: "-fno-toplevel-reorder",
		source: `char «a[64]|b[8 << 20]», «b[8 << 20]|a[64]»; long f(void) { return 5000000; } long big = 9000001;`,
	},
	{
		name: "two arrays trade places and users, where an address looks like a number", modes: []string{"gcc -fno-pie -no-pie"}, flags: "-fno-toplevel-reorder",
		source: `char «a|b»[100], «b|a»[100]; char *f(void) { return «a|b» + 7; }`,
		want:   "unknown f",
	},
	{
		name: "an anchor reaches another variable by the same offset", modes: []string{"aarch64-linux-gnu-gcc", "aarch64-linux-gnu-gcc -c"},
		source: `int a = 1, «b|c» = 2, «c|b» = 2; int f(void) { return a + «b|c»; } int g(void) { return a + «c|b»; }`,
		want:   "changed f code; changed g code",
	},

	// Stripped files.
	{
		name: "a stripped function changes, and its caller places it", modes: []string{"gcc -s", gccARM64 + " -s"},
		source: `KEEP int f(int x) { return x * «77|x + 5»; } KEEP int g(int x) { return f(x) + puts("g"); } «KEEP int h(void) { return 4; }|» KEEP int i(void) { return 5; } «|KEEP int h(void) { return 4; }»`,
		want:   `changed sub_\w+ code`,
	},
	{
		name: "a stripped function keeps its cold part", modes: []string{"gcc -s"},
		source: `KEEP __attribute__((cold)) void slow(int n) { puts("slow"); } int f(int x) { if (x < 0) slow(«1|2»); return puts("f") + x; }`,
		want:   `changed sub_\w+ code`,
	},
	{
		name: "two values of a stripped array are swapped", modes: []string{"gcc -s", "gcc -fno-pie -no-pie -s"},
		source: `int t[8] = {1, 2, 3, 4, 5, «6, 7|7, 6», 8}; int f(int i) { return t[i]; } int g(void) { return t[2]; }`,
		want:   `data changed data_\w+ data`,
	},
	{
		name: "values move in a stripped constant that is also read at fixed places", modes: []string{"gcc -s", "gcc -fno-pie -no-pie -s"},
		source: `const int t[6] = {1, 2, «0, 5|5, 0», 2, 6}; int f(int i) { return t[i]; } int g(void) { return *(volatile int *)&t[1] + *(volatile int *)&t[4]; }`,
		want:   `changed sub_\w+ data`,
	},
	{
		name: "stripped code uses another element of a zeroed array", modes: []string{"gcc -s", gccARM64 + " -s -fno-pie -no-pie"},
		source: `int t[8]; void f(int i) { t[i] = 1; } int g(void) { return t[«2|3»]; }`,
		want:   `data unknown data_\w+|changed sub_\w+ code`,
	},
	{
		name: "stripped code uses another element, and the other variables move", modes: []string{"gcc -s"}, flags: "-fno-toplevel-reorder",
		source: `«int u[8], v[16];|» int t[8]; «|int v[16], u[8];» void f(int i) { t[i] = u[i] + 2 * v[i]; } int g(void) { return t[«2|3»]; }`,
		want:   `data unknown data_\w+`,
	},
	{
		name: "stripped code uses an element beyond one that is in use", modes: []string{"gcc -s"}, flags: "-fno-toplevel-reorder",
		source: `«int u[8], v[16];|» int t[8]; «|int v[16], u[8];» void f(int i) { t[i] = u[i] + 2 * v[i]; } int g(void) { return t[«2|5»]; } int h(void) { return t[3] * 9; }`,
		want:   `data unknown data_\w+`,
	},
	{
		name: "a stripped zeroed array grows", modes: []string{"gcc -s"}, flags: "-fno-toplevel-reorder",
		source: `int t[«8|80»], u[8]; void f(int i) { t[i] = u[i]; }`,
		want:   `data unknown data_\w+`,
	},
	{
		name: "stripped code with no unwind table", modes: []string{"gcc -s -fno-asynchronous-unwind-tables"},
		source: `«KEEP int f(int x) { return x * 77; }|» KEEP int g(int x) { return x * 5 + puts("g"); } «|KEEP int f(int x) { return x * 77; }» int (*all[])(int) = {f, g};`,
	},
}

var choice = regexp.MustCompile(`«([^|»]*)\|([^»]*)»`)

func TestEdits(t *testing.T) { checkEdits(t, edits) }

func checkEdits(t *testing.T, edits []edit) {
	for _, e := range edits {
		modes := e.modes
		if modes == nil {
			modes = justOne
		}
		for _, mode := range modes {
			t.Run(e.name+"/"+mode, func(t *testing.T) {
				source := prelude + e.source + "\n"
				if strings.HasPrefix(mode, "clang") {
					source = strings.Replace(source, "noipa", "noinline", 1)
				}
				side := func(which string) *code.Source {
					command := mode + " -O2 " + choice.ReplaceAllString(e.flags, which)
					return open(t, buildText(t, command, cmp.Or(e.file, "x.c"), choice.ReplaceAllString(source, which)))
				}
				if got := summary(compare(t, side("$1"), side("$2"), e.facets)); !regexp.MustCompile("^(?:" + e.want + ")$").MatchString(got) {
					t.Errorf("got  %s\nwant %s", got, e.want)
				}
			})
		}
	}
}
