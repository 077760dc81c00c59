package size

import "testing"

func TestRowsOfNames(t *testing.T) {
	for name, want := range map[string][2]string{
		"main":                         {"main", "[no namespace]"},
		"int shop::max<int>(int, int)": {"shop::max<>", "shop"},
		"std::vector<std::pair<int, int> >::operator[](unsigned long)": {"std::vector<>::operator[]", "std"},
		"shop::Cart::operator<(shop::Cart const&)":                     {"shop::Cart::operator<", "shop"},
		"shop::Less::operator()(int, int) const":                       {"shop::Less::operator()", "shop"},
		"(anonymous namespace)::parse(char*)":                          {"(anonymous namespace)::parse", "(anonymous namespace)"},
		"vtable for shop::Cart":                                        {"vtable for shop::Cart", "shop"},
		"core::ptr::drop_in_place<shop::Cart>::h0123456789abcdef":      {"core::ptr::drop_in_place<>", "core"},
		"<shop::Cart<T> as core::fmt::Debug>::fmt":                     {"<shop::Cart<> as core::fmt::Debug>::fmt", "shop"},
		"example.org/shop/cart.(*Set[go.shape.int]).Add":               {"example.org/shop/cart.(*Set[]).Add", "example.org/shop/cart"},
		"Acme.Shop.Cart::Add(int32)":                                   {"Acme.Shop.Cart::Add", "Acme.Shop"},
	} {
		if got := [2]string{rowOfName(name, Template), rowOfName(name, Package)}; got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
