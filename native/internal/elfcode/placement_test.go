package elfcode_test

import (
	"testing"

	"github.com/sonde-tools/sonde/code"
)

const (
	twoHooks = `static void a(void) { puts("auth"); } static void b(void) { puts("serve"); }
		#define HOOK(f) static void (*hook_##f)(void) __attribute__((used, section("hooks"))) = f;
		HOOK(«a|b») HOOK(«b|a»)
		`
	twins = `volatile int v; __attribute__((noinline)) static int f(int x) { return x * v; } __attribute__((noinline)) static int g(int x) { return x * v; }
		int h(int x) { return f(x) + g(x + 1); }`
	folding = "clang-19 -ffunction-sections -fuse-ld=lld"
)

var placementEdits = []edit{
	{
		name: "a section that is walked has another order", modes: []string{"gcc", "gcc -c", "gcc -s", gccARM64},
		source: twoHooks + `extern void (*__start_hooks[])(void), (*__stop_hooks[])(void); void all(void) { for (void (**p)(void) = __start_hooks; p < __stop_hooks; p++) (*p)(); }`,
		want:   `data changed \(section hooks\) data(; data changed data_\w+ data)?`,
	},
	{name: "a section that only a walk can reach has another order", source: twoHooks, want: `data changed \(section hooks\) data`},
	{
		name:   "a section that is not walked has another order",
		source: `__attribute__((section("own"))) int «a = 1, b = 2|b = 2, a = 1»; int f(void) { return a * b; }`,
	},
	{
		name: "an object's constructors run in another order", file: "x.cc", modes: []string{"clang++-19 -std=c++17 -c"},
		source: `inline int «a = puts("a"), b = puts("b")|b = puts("b"), a = puts("a")»;`,
		want:   `.*data changed \(section \.init_array\) data.*`,
	},
	{
		name: "an object's constructor gets another priority", modes: []string{"gcc -c"},
		source: `__attribute__((constructor(«200|300»))) void f(void) { puts("f"); }`,
		want:   `data changed \.init_array\.00200 abi`,
	},
	{
		name: "a variable loses its alignment", modes: []string{"gcc", "gcc -c", "gcc -s"},
		source: `char buffer[4096] «__attribute__((aligned(4096)))|»;`,
		want:   `data changed \(ELF header\) data`,
	},
	{
		name: "one of two variables loses its alignment", modes: []string{"gcc -g -fno-toplevel-reorder", "gcc -g -c -fno-toplevel-reorder", "clang-19 -g", "gcc -fdata-sections -c"},
		source: `__attribute__((aligned(256))) char first[8] = {1}; «__attribute__((aligned(256)))|» char second[8] = {2};`,
		want:   "data changed second abi",
	},
	{
		name: "only one side says how a variable is aligned", modes: []string{"gcc", "gcc -c"}, flags: "«-g -fdata-sections|»",
		source: `__attribute__((aligned(256))) char first[8] = {1};`,
	},
	{name: "pages have another size", flags: "-Wl,-z,max-page-size=«4096|16384»", want: `data changed \(ELF header\) data`},
	{
		name: "stripped code returns another of two equal constants", modes: []string{"gcc -s", "gcc -fno-pie -no-pie -s"},
		source: `static const struct { const char *n; } A = {"x"}, B = {"x"};
			KEEP const void *get(int n) { return n ? &«A|B» : 0; } KEEP const void *a(void) { return &A; } KEEP const void *b(void) { return &B; }
			int f(void) { return get(1) == a(); } int g(void) { return get(2) != b(); }`,
		want: `unknown sub_\w+`,
	},
	{
		name: "stripped code returns another of an array's last zeros", modes: []string{"gcc -s", gccARM64 + " -s"},
		source: `static const int t[6] = {1}; const int *all(void) { return t; } const int *one(int n) { return n ? &t[«2|3»] : 0; }`,
		want:   `unknown sub_\w+`,
	},
	{name: "functions that are only called are folded", source: twins, modes: []string{folding}, flags: "«|-Wl,--icf=all»"},
	{
		name: "functions whose addresses are taken are folded", modes: []string{folding}, flags: "«|-Wl,--icf=all»",
		source: twins + `int (*all[])(int) = {f, g};`,
		want:   `(changed [fg] abi(; )?)+`,
	},
	{
		name: "a variable becomes an alias", modes: []string{"gcc", "gcc -c"},
		source: `int a = 1; «int b = 1|extern int b __attribute__((alias("a")))»;`,
		want:   `(data changed [ab] abi(; )?)+`,
	},
	{
		name: "a library binds its own calls", modes: []string{"gcc -fPIC -shared", gccARM64 + " -fPIC -shared"}, flags: "«|-Wl,-Bsymbolic-functions»",
		source: `int f(void) { return 1; } int g(void) { return f() + 1; } int (*p)(void) = f;`,
		want:   "changed g code; data changed p data",
	},
	{
		name: "an object asks for another to be linked", modes: []string{"gcc -c"},
		source: `«|__asm__(".globl plugin");»`, want: `data changed \(ELF header\) data`,
	},
	{
		name: "an exported array grows", modes: []string{"gcc -fPIC -shared", "gcc -fPIC -shared -s", "gcc -c"}, facets: code.ABI.Set(),
		source: `int tab[«4|8»];`, want: "data changed tab abi",
	},
}

func TestPlacement(t *testing.T) { checkEdits(t, placementEdits) }
